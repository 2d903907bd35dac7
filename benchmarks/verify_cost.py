"""How much longer a verified answer takes than an unverified one, on a running server."""

import asyncio
import os
import secrets
import statistics
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from resdec_vllm.evaluation.backends.connection import Connection
from resdec_vllm.evaluation.calibrating import PROMPT
from resdec_vllm.evaluation.images import data_url


async def timed(client: Any, model: str, path: Path, verify: str, tokens: int) -> tuple[float, Any]:
    url = data_url("image/jpeg", path.read_bytes())
    # Under a new uuid, none of the server's caches has met the picture.
    image = {"type": "image_url", "image_url": {"url": url}, "uuid": secrets.token_hex()}
    start = time.perf_counter()
    reply = await client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": [image, {"type": "text", "text": PROMPT}]}],
        max_tokens=tokens,
        temperature=0,
        extra_body={"verify": verify, "decoding": "standard", "min_tokens": tokens},
    )
    return time.perf_counter() - start, getattr(reply.choices[0], "verification", None)


async def compare(url: str, paths: list[Path], users: int, rounds: int, tokens: int) -> None:
    async with Connection.to(url, os.getenv("VLLM_API_KEY"), timeout=600).client() as client:
        model = (await client.models.list()).data[0].id
        await timed(client, model, paths[-1], "drop", 32)
        ratios, plain, usages = [], [], []
        for number in range(rounds):
            chosen, seconds = paths[number * users :][:users], {}
            for verify in ("off", "drop")[:: 1 if number % 2 else -1]:
                runs = await asyncio.gather(
                    *(timed(client, model, p, verify, tokens) for p in chosen)
                )
                seconds[verify] = statistics.fmean(each for each, _ in runs)
                usages += [result["usage"] for _, result in runs if result]
            plain.append(seconds["off"])
            ratios.append(seconds["drop"] / seconds["off"])
    mean = {key: round(statistics.fmean(each[key] for each in usages)) for key in usages[0]}
    print(
        f"{users} users: {statistics.fmean(plain):.1f} s unverified, and verified "
        f"{statistics.fmean(ratios):.2f} times that ({min(ratios):.2f} to {max(ratios):.2f}); "
        f"{mean}"
    )


def main(
    images: Path,
    url: str = "http://127.0.0.1:8000/v1",
    users: Annotated[list[int] | None, typer.Option(help="Repeat it. By default 1 and 8.")] = None,
    rounds: int = 4,
    tokens: int = 128,
) -> None:
    """Each round asks about the same pictures with and without `verify`, in alternating order."""
    for each in users or (1, 8):
        asyncio.run(compare(url, sorted(images.glob("*.jpg")), each, rounds, tokens))


if __name__ == "__main__":
    typer.run(main)

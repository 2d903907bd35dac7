"""Throughput and latency of a running server as more of its requests opt in."""

import json
import os
import secrets
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from unittest.mock import patch

import httpx
import typer
from load_report import Run, plot, show, summarise
from rich.console import Console
from rich.progress import track


class Arm(NamedTuple):
    name: str
    url: str
    share: float


class Workload(NamedTuple):
    flags: list[str]
    requests_per_user: int
    output_tokens: int
    method: str


def bench(arm: Arm, concurrency: int, workload: Workload) -> Run:
    """`vllm bench serve`, in this process: its command line cannot vary a field by request."""
    from vllm.benchmarks import serve
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    requests = concurrency * workload.requests_per_user
    parser = FlexibleArgumentParser()
    serve.add_cli_args(parser)
    flags = [
        *("--backend", "openai-chat", "--base-url", arm.url, "--endpoint", "/v1/chat/completions"),
        *("--dataset-name", "random-mm", "--random-mm-base-items-per-request", 1),
        *("--random-mm-limit-mm-per-prompt", '{"image": 1, "video": 0}'),
        *("--random-output-len", workload.output_tokens, "--ignore-eos"),
        *("--num-prompts", requests, "--max-concurrency", concurrency),
        # New images every time, or a later arm would find them in the server's caches.
        *("--seed", secrets.randbelow(2**31), "--save-detailed", "--disable-tqdm"),
        *workload.flags,
    ]

    def with_choices(*arguments: Any, draw: Any = serve.get_samples) -> Any:
        samples = draw(*arguments)
        for place, sample in enumerate(samples):
            opts_in = int((place + 1) * arm.share) > int(place * arm.share)
            decoding = workload.method if opts_in else "standard"
            sample.request_overrides = {"decoding": decoding, "verify": "off"}
        return samples

    with patch.object(serve, "get_samples", with_choices), redirect_stdout(StringIO()):
        result = serve.main(parser.parse_args(list(map(str, flags))))
    if result["output_lens"] != [workload.output_tokens] * requests:
        errors = next(filter(None, result["errors"]), "An answer was cut short.")
        raise typer.BadParameter(f"Not every request to {arm.url} was answered in full. {errors}")
    gaps = [gap for request in result["itls"] for gap in request]
    return Run(arm.name, concurrency, result["output_throughput"], result["ttfts"], gaps)


def inspect(url: str, expect_plugin: bool) -> dict[str, Any]:
    """The server's model. Stock vLLM ignores `decoding`, which would pass for a free method."""
    key = os.environ["OPENAI_API_KEY"]
    try:
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}) as client:
            model = client.get("/v1/models").raise_for_status().json()["data"][0]
            reply = client.post("/v1/chat/completions", json={"decoding": "?"})
    except httpx.HTTPError as error:
        raise typer.BadParameter(f"No vLLM server answers at {url}: {error}") from None
    if (reply.json()["error"]["param"] == "decoding") != expect_plugin:
        raise typer.BadParameter(f"{url} {'lacks' if expect_plugin else 'has'} the plugin.")
    return model


def main(
    url: str = "http://127.0.0.1:8000",
    method: Literal["resdec", "grounded"] = "resdec",
    stock_url: Annotated[
        str | None, typer.Option(help="The same model without the plugin, to compare with too.")
    ] = None,
    concurrency: Annotated[list[int], typer.Option(min=1, help="Repeat for several.")] = [1, 4, 8],  # noqa: B006
    rounds: Annotated[int, typer.Option(min=2, help="Runs of each share.")] = 6,
    requests_per_user: Annotated[int, typer.Option(min=1, help="In each run.")] = 2,
    input_tokens: Annotated[int, typer.Option(min=1, help="Beside the image.")] = 16,
    output_tokens: Annotated[int, typer.Option(min=2)] = 64,
    image_size: Annotated[int, typer.Option(min=1)] = 512,
    temperature: Annotated[float, typer.Option(min=0)] = 0,
    tokenizer: Annotated[str | None, typer.Option(help="If not the server's model.")] = None,
    picture: Annotated[Path, typer.Option("--plot", dir_okay=False)] = Path("load.png"),
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Send image requests with 0%, 50% and 100% opted in, in rounds whose order alternates.

    Each ratio is to the same round's 0% run, with a 95% interval over rounds.
    VLLM_API_KEY gives the server's key.
    """
    # vLLM's client sends this variable, which may hold the user's key for OpenAI itself.
    os.environ["OPENAI_API_KEY"] = os.environ.get("VLLM_API_KEY") or "unused"
    if any(each * requests_per_user % 2 for each in concurrency):
        raise typer.BadParameter("Half of an odd number of requests cannot opt in.")
    if not picture.parent.is_dir():
        raise typer.BadParameter(f"There is no folder {picture.parent} for the plot.")
    url, concurrency = url.rstrip("/"), sorted(set(concurrency))
    model = inspect(url, expect_plugin=True)
    label = "ResDec" if method == "resdec" else method
    arms = [Arm(f"{share:.0%} {label}", url, share) for share in (0, 0.5, 1)]
    if stock_url:
        arms.append(Arm("stock vLLM", stock_url.rstrip("/"), 0))
        inspect(arms[-1].url, expect_plugin=False)
    flags = [
        *("--model", tokenizer or model["root"], "--served-model-name", model["id"]),
        *("--random-mm-bucket-config", f"{{({image_size}, {image_size}, 1): 1}}"),
        *("--random-input-len", str(input_tokens), "--temperature", str(temperature)),
    ]
    workload = Workload(flags, requests_per_user, output_tokens, method)

    for arm in {arm.url: arm for arm in arms}.values():
        bench(arm, concurrency[-1], workload._replace(requests_per_user=1))  # a warm-up
    # Forwards and then backwards cancels a steady drift.
    turns = [
        (arm, users)
        for number, users in product(range(rounds), concurrency)
        for arm in (arms[::-1] if number % 2 else arms)
    ]
    progress = track(turns, console=Console(stderr=True), auto_refresh=False)
    rows = summarise([bench(arm, users, workload) for arm, users in progress])
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        show(rows)
    plot(rows, picture)


if __name__ == "__main__":
    typer.run(main)

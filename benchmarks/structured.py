"""Whether a running server's methods leave answers under a JSON schema valid and finished."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import typer
from openai import OpenAI
from rich.console import Console
from rich.table import Table

from resdec_vllm.evaluation.images import Picture

TEXT = {"type": "string"}
TASKS = {
    "objects": ("List the objects in the image as JSON.", {"type": "array", "items": TEXT}),
    "caption": ("Describe the image in one sentence, as JSON.", TEXT),
}
METHODS = "standard", "resdec", "grounded"


def ask(client: OpenAI, model: str, key: str, max_tokens: int, image: Path) -> list[Any]:
    """For each method, the key's value, or None if the JSON was cut off or is not valid."""
    question, value = TASKS[key]
    schema = {"type": "object", "properties": {key: value}, "required": [key]}
    form = {"name": key, "schema": schema | {"additionalProperties": False}}
    picture = {"url": Picture.read(image.name, image.parent).url}
    content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": question}]
    values = []
    for method in METHODS:
        [choice] = client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": content}],
            temperature=0,
            max_tokens=max_tokens,
            response_format={"type": "json_schema", "json_schema": form},
            extra_body={"decoding": method},
        ).choices
        finished = choice.finish_reason == "stop"
        values.append(json.loads(choice.message.content)[key] if finished else None)
    return values


def main(images: list[Path], url: str = "http://127.0.0.1:8000/v1", max_tokens: int = 64) -> None:
    client = OpenAI(base_url=url, api_key="unused")
    model = client.models.list().data[0].id
    table = Table("schema", "method", "valid and finished", "with a word", "as standard")
    with ThreadPoolExecutor(8) as pool:
        for key in TASKS:
            rows = list(pool.map(partial(ask, client, model, key, max_tokens), images))
            for place, method in enumerate(METHODS):
                done = [row for row in rows if row[place] is not None]
                worded = sum(any(map(str.isalpha, "".join(row[place]))) for row in done)
                same = sum(row[place] == row[0] for row in done)
                table.add_row(key, method, *map(str, (len(done), worded, same)))
    Console().print(table)


if __name__ == "__main__":
    typer.run(main)

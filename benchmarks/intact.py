"""Whether a method leaves copied text, numbers and JSON as greedy decoding writes them."""

import json
import random
import re
import textwrap
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer
from captions import MODEL, PHOTOGRAPH
from PIL import Image, ImageDraw
from rich.console import Console
from rich.table import Table

from resdec_vllm.evaluation.backends.base import Job
from resdec_vllm.evaluation.backends.checkpoint import describe
from resdec_vllm.evaluation.backends.local import LocalBackend
from resdec_vllm.evaluation.images import Picture
from resdec_vllm.evaluation.items import Item
from resdec_vllm.evaluation.variants import STANDARD, Sampler, Variant
from resdec_vllm.methods.grounded import Grounded

METHODS = STANDARD, Variant(Grounded())
# Few words, so that they recur: a bonus for new words is most likely to spoil such text.
_PEOPLE = "baker", "driver", "nurse", "farmer"
_THINGS = "boxes", "letters", "chairs", "bottles"
_VERBS = "sent", "sold", "moved"
_PLACES = "station", "market", "office"

# The last two do not say that there is text to read.
_READ = (
    "Transcribe the text.",
    "What does it say?",
    "Give me its content.",
    "Describe this image.",
)
_BATCH = 48


class Task(NamedTuple):
    kind: str
    picture: Picture
    question: str
    wanted: str


def sentence(chance: random.Random) -> str:
    def clause() -> str:
        person, verb, thing, place = map(chance.choice, (_PEOPLE, _VERBS, _THINGS, _PLACES))
        return f"the {person} {verb} {chance.randint(2, 9999)} {thing} to the {place}"

    return f"{clause()}, and then {clause()}, but {clause()}.".capitalize()


def tasks(count: int, folder: Path) -> Iterator[Task]:
    chance, photograph = random.Random(1), Picture.read(PHOTOGRAPH.name, PHOTOGRAPH.parent)
    for number in range(count):
        text, page = sentence(chance), Image.new("RGB", (512, 512), "white")
        ImageDraw.Draw(page).text((20, 60), textwrap.fill(text, 28), "black", font_size=34)
        page.save(folder / f"{number}.png")
        yield Task("read", Picture.read(f"{number}.png", folder), _READ[number % len(_READ)], text)
        yield Task("copy", photograph, f"Repeat this sentence exactly: {text}", text)
        record = {"id": chance.randint(2, 9999), "paid": True, "late": True, "note": text}
        wanted = json.dumps(record)
        yield Task("JSON", photograph, f"Repeat this JSON exactly: {wanted}", wanted)


def is_whole(task: Task, answer: str) -> bool:
    """JSON may be laid out anew, but must parse and keep its number and its sentence."""
    if task.kind != "JSON":
        return task.wanted in " ".join(answer.split())
    try:
        found, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
    except ValueError:
        return False
    return all(found.get(key) == json.loads(task.wanted)[key] for key in ("id", "note"))


def marks(task: Task, answer: str) -> dict[str, float]:
    words = SequenceMatcher(None, task.wanted.split(), answer.split(), autojunk=False)
    numbers = re.findall(r"\d+", task.wanted)
    return {
        "whole": is_whole(task, answer),
        "words": sum(block.size for block in words.get_matching_blocks()) / len(words.a),
        "numbers": sum(each in re.findall(r"\d+", answer) for each in numbers) / len(numbers),
    }


def answers_to(
    backend: LocalBackend, asked: Sequence[tuple[Picture, str]], max_tokens: int
) -> list[tuple[str, ...]]:
    """For each question, an answer by each of `METHODS`."""
    jobs = [Job(Item("", question, (), "", ""), picture, METHODS) for picture, question in asked]
    answers = []
    for start in range(0, len(jobs), _BATCH):
        by_method = backend.tokens(jobs[start : start + _BATCH], METHODS, Sampler(max_tokens))
        for row in zip(*by_method, strict=True):
            answers.append(tuple(backend.checkpoint.answer_of(each).text for each in row))
    return answers


def main(model: str = MODEL, count: Annotated[int, typer.Option(min=1)] = 60) -> None:
    """COUNT sentences are each read from a picture, copied from the prompt, and copied as JSON."""
    backend = LocalBackend(describe(model, None, None), batch_size=_BATCH)
    table = Table("task", "method", "whole, %", "words, %", "numbers, %", "as standard, %")
    with TemporaryDirectory() as folder:
        every = list(tasks(count, Path(folder)))
    for kind in dict.fromkeys(task.kind for task in every):
        some = [task for task in every if task.kind == kind]
        asked = [(task.picture, task.question) for task in some]
        answers = list(zip(*answers_to(backend, asked, max_tokens=80), strict=True))
        for method, theirs in zip(METHODS, answers, strict=True):
            rows = [
                [*marks(task, answer).values(), answer == standard]
                for task, answer, standard in zip(some, theirs, answers[0], strict=True)
            ]
            shares = (f"{100 * sum(column) / count:.1f}" for column in zip(*rows, strict=True))
            table.add_row(kind, method.label, *shares)
    Console().print(table)


if __name__ == "__main__":
    typer.run(main)

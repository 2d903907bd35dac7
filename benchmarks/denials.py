"""Whether `grounded` still denies what greedy decoding denies, under a false premise."""

import json
import random
import re
from pathlib import Path
from typing import Annotated

import typer
from captions import MODEL
from intact import answers_to
from scipy.stats import binomtest

from resdec_vllm.evaluation.backends.checkpoint import describe
from resdec_vllm.evaluation.backends.local import LocalBackend
from resdec_vllm.evaluation.images import Picture

QUESTIONS = (
    "Describe the {} on the desk.",
    "Describe the {} on the table.",
    "Describe the {}.",
    "Describe the {} in this picture in detail.",
    "Tell me about the {} next to the window.",
    "What is the {} doing in the image?",
)
_NEGATION = re.compile(r"\b(no|not|cannot|unable|without|sorry)\b|n't\b", re.IGNORECASE)


def denies(answer: str, thing: str) -> bool:
    """A negation in the first sentence, or in any that names the thing."""
    first, *rest = re.split(r"(?<=[.!?])\s+", answer)
    return any(map(_NEGATION.search, [first, *(each for each in rest if thing in each.lower())]))


def main(
    objects: Annotated[Path, typer.Argument(help="JSON lines with `image` and `objects`.")],
    images: Path,
    model: str = MODEL,
    max_tokens: int = 64,
    seed: int = 0,
) -> None:
    """Each image is asked about one thing that only other images have."""
    rows = [json.loads(line) for line in objects.read_text().splitlines()]
    chance, known = random.Random(seed), {each for row in rows for each in row["objects"]}
    things = [chance.choice(sorted(known - {*row["objects"]})) for row in rows]
    asked = [
        (Picture.read(row["image"], images), chance.choice(QUESTIONS).format(thing))
        for row, thing in zip(rows, things, strict=True)
    ]
    answers = answers_to(LocalBackend(describe(model, None, None), 1), asked, max_tokens)
    denied = kept = added = 0
    for (_, question), thing, (greedy, grounded) in zip(asked, things, answers, strict=True):
        before, after = denies(greedy, thing), denies(grounded, thing)
        denied, kept, added = denied + before, kept + (before and after), added + (after > before)
        if before != after:
            print(f"{question}\n  greedy: {greedy!r}\n  grounded: {grounded!r}")
    changed = sum(greedy != grounded for greedy, grounded in answers)
    print(f"{len(asked)} questions; grounded changed {changed} answers, and added {added} denials.")
    print(f"Greedy decoding denied {denied}, of which grounded kept {kept}.")
    if denied:
        low, high = binomtest(kept, denied).proportion_ci()
        print(f"{kept / denied:.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    typer.run(main)

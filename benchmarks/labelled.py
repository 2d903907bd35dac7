"""Answers whose claims have labels and signals, and what a calibration makes of them."""

import gzip
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from resdec_vllm.verification.calibration import Calibration, Scale
from resdec_vllm.verification.editing import Editor

DATA = Path(__file__).with_name("data") / "labelled_answers.jsonl.gz"
JUDGED = "visible", "invented"  # The other labels are "unsure" and "no claim".


@dataclass
class Answer:
    image: str
    split: str
    model: str
    prompt: str
    decoding: str
    text: str
    # Each has `start`, `end`, `label`, and `signals` unless it could not be checked.
    claims: list[dict[str, Any]]

    def distinct(self, claims: Iterable[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {}
        for claim in self.claims if claims is None else claims:
            found.setdefault(self.text[claim["start"] : claim["end"]].lower(), claim)
        return list(found.values())

    def counts(self, claims: Iterable[dict[str, Any]], length: int) -> list[int]:
        """Real things, invented things, and characters."""
        labels = [claim["label"] for claim in self.distinct(claims)]
        return [*map(labels.count, JUDGED), length]

    def cut(self, share: float = 1) -> list[int]:
        length = round(share * len(self.text))
        return self.counts((each for each in self.claims if each["end"] <= length), length)

    def dropped(self, calibration: Calibration, threshold: float) -> list[int]:
        scored = (each for each in self.claims if each["signals"])
        flagged = [c["start"] for c in scored if calibration.support(c["signals"]) < threshold]
        editor = Editor()
        for start, text in editor.feed(self.text) + editor.close():
            editor.decide(any(start <= at < start + len(text) for at in flagged))
        length = len(editor.take())
        return self.counts((c for c in self.claims if editor.place(c["start"])[0] is None), length)


def read(path: Path) -> list[Answer]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [Answer(**json.loads(line)) for line in lines]


def write(answers: Iterable[Answer], path: Path) -> None:
    lines = "".join(json.dumps(vars(each), separators=(",", ":")) + "\n" for each in answers)
    path.write_bytes(gzip.compress(lines.encode(), mtime=0))


def having(answers: Sequence[Answer], **wanted: str) -> list[Answer]:
    return [each for each in answers if wanted.items() <= vars(each).items()]


def scale_of(answers: Sequence[Answer]) -> Scale:
    """As `resdec calibrate` measures it, with no labels."""
    plain = having(answers, decoding="standard")
    signals = [claim["signals"] for each in plain for claim in each.distinct() if claim["signals"]]
    return Scale.of(answers[0].model, signals)


def judged(answers: Sequence[Answer]) -> tuple[list[dict[str, float]], np.ndarray, np.ndarray]:
    """For each different thing in each answer: its signals, if it is visible, and its image."""
    rows = [
        (claim["signals"], claim["label"] == "visible", each.image)
        for each in answers
        for claim in each.distinct()
        if claim["signals"] and claim["label"] in JUDGED
    ]
    signals, visible, images = zip(*rows, strict=True)
    return list(signals), np.array(visible), np.array(images)

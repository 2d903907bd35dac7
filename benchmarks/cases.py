"""What the step benchmark times, and the targets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from resdec_vllm.methods.resdec import MAX_WINDOW, ResDec
from resdec_vllm.runtime.limits import MAX_POOL

LARGEST = ResDec(window=MAX_WINDOW, candidates=MAX_POOL)
MIX = ResDec(), ResDec(0.25, 0.2, 4, 64), ResDec(), ResDec(1, 0.01, 12, 256), ResDec(), LARGEST
HISTORY_TARGET_MB = 20
Interface = Literal["step", "counted step", "unfused step", "guide_logits"]


@dataclass(frozen=True)
class Case:
    batch: int
    vocab: int = 151_936
    hidden: int = 3_584
    dtype: str = "bfloat16"
    logits: Literal["random", "recorded"] = "random"
    params: tuple[ResDec, ...] = (ResDec(),)  # dealt out to the requests in turn
    opted_in: int | None = None  # all
    history_width: int | None = None  # the exact history
    interface: Interface = "step"
    reordered: bool = False  # a new batch at every step, so that no plan is used twice

    def differences(self) -> str:
        """How it departs from the settings that the targets are for."""
        usual, [first, *others] = Case(self.batch), self.params
        notes = {
            f"{self.vocab:,} x {self.hidden:,}": (self.vocab, self.hidden)
            != (usual.vocab, usual.hidden),
            self.dtype: self.dtype != usual.dtype,
            "recorded logits": self.logits != usual.logits,
            "mixed parameters": others,
            f"window {first.window}, pool {first.candidates}": not others and first != ResDec(),
            f"{self.opted_in} opted in": self.opted_in,
            f"top-{self.history_width} history": self.history_width,
            self.interface: self.interface != usual.interface,
            "reordered": self.reordered,
        }
        return ", ".join(note for note, applies in notes.items() if applies) or "default"


TARGETS = [Case(1), Case(16), Case(64), Case(256), Case(256, opted_in=1)]
_VARIATIONS: list[dict[str, Any]] = [
    {"interface": "counted step"},
    {"reordered": True},
    {"interface": "unfused step"},
    {"interface": "guide_logits"},
    {"params": (ResDec(window=2, candidates=16),)},
    {"params": (LARGEST,)},
    {"params": MIX},
    {"history_width": 512},
    {"vocab": 32_064, "hidden": 4_096},
    {"dtype": "float32"},
]
_RECORDED = [Case(batch, logits="recorded") for batch in (1, 16, 64, 256)]
RANDOM = [*TARGETS, *(Case(batch, **change) for change in _VARIATIONS for batch in (1, 16, 64))]
ALL = [
    *RANDOM,
    *_RECORDED,
    *(replace(case, vocab=32_064, hidden=4_096) for case in _RECORDED[:3]),
    *(replace(case, vocab=49_280, hidden=576, dtype="float32") for case in _RECORDED[:2]),
]


def verdict(case: Case, row: dict[str, Any], alone_us: float | None) -> str:
    """`alone_us` is the time of a batch of one, from the same run."""
    if replace(case, logits="random") not in TARGETS:
        return ""
    if case.opted_in:
        if alone_us is None:
            return ""
        target, met = "1.25x batch 1", row["ours_us"] <= 1.25 * alone_us
    elif row["device"] == "cpu":
        least = 4 if case.batch == 1 else 8
        target, met = f"{least}x", row["speed_up"] >= least
    elif most := {1: 60, 256: 300}.get(case.batch):
        target, met = f"{most} µs on an H100", row["ours_us"] <= most
    else:
        return ""
    return f"{target}: {'met' if met else 'MISSED'}"

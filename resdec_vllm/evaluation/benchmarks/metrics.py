"""Metrics as functions of counts that add up, so that a bootstrap only has to reweigh them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from resdec_vllm.evaluation.items import Answer, Item

# A count's total by its name: a NumPy array with an entry for each resample.
Totals = Callable[[str], Any]
HIGHER, NEITHER, LOWER = 1, 0, -1


class Graded(NamedTuple):
    item: Item
    answer: Answer
    reading: Any  # what a rule made of the answer

    @property
    def is_right(self) -> bool:
        return self.reading in self.item.truth


@dataclass(frozen=True)
class Metric:
    key: str
    label: str
    compute: Callable[[Totals], Any]
    better: int = HIGHER
    full_marks: float = 100


def share(key: str, label: str, part: str, whole: str, better: int = HIGHER) -> Metric:
    return Metric(key, label, lambda total: 100 * total(part) / total(whole), better)


def f1(key: str, label: str, hits: str, claimed: str, true: str) -> Metric:
    return Metric(key, label, lambda total: 200 * total(hits) / (total(claimed) + total(true)))


ACCURACY = share("accuracy", "Accuracy", "right", "questions")
YES_RATIO = share("yes_ratio", "Share of yes", "said yes", "questions", NEITHER)
UNCLEAR_RATIO = share("unclear_ratio", "Share unclear", "said unclear", "questions", LOWER)


def classification(positive: str) -> list[Metric]:
    hits, claimed, true = f"right {positive}", f"said {positive}", f"true {positive}"
    return [
        ACCURACY,
        share("precision", "Precision", hits, claimed),
        share("recall", "Recall", hits, true),
        f1("f1", "F1", hits, claimed, true),
        YES_RATIO,
        UNCLEAR_RATIO,
    ]


def count_answers(graded: Iterable[Graded]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for each in graded:
        truth, right = each.item.truth[0], each.is_right
        counts["questions"] += 1
        counts["right"] += right
        if each.reading in ("yes", "no", "unclear"):
            counts[f"said {each.reading}"] += 1
        if truth in ("yes", "no"):
            counts[f"true {truth}"] += 1
            counts[f"right {truth}"] += right
    return counts

"""Answers read by a benchmark's official rule and by the sensible one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from resdec_vllm.evaluation.benchmarks.base import Benchmark
from resdec_vllm.evaluation.benchmarks.metrics import Graded
from resdec_vllm.evaluation.benchmarks.reading import UNCLEAR
from resdec_vllm.evaluation.errors import quoted
from resdec_vllm.evaluation.items import Answer, Item, by_cluster
from resdec_vllm.evaluation.statistics import Tally


@dataclass(frozen=True)
class Readings:
    """One variant's answers, by item id."""

    benchmark: Benchmark
    official: dict[str, Graded]
    sensible: dict[str, Graded]

    @classmethod
    def of(
        cls, benchmark: Benchmark, items: Sequence[Item], answers: Mapping[str, Answer]
    ) -> "Readings":
        pairs = [(item, benchmark.canonical(item), answers[item.id]) for item in items]
        official, sensible = (
            {i.id: Graded(same, answer, rule(i, answer.text)) for i, same, answer in pairs}
            for rule in (benchmark.officially, benchmark.sensibly)
        )
        return cls(benchmark, official, sensible)

    def misread(self, items: Iterable[Item]) -> int:
        return sum(self.official[i.id].reading != self.sensible[i.id].reading for i in items)

    def tally(self, items: Iterable[Item], official: bool = False) -> Tally:
        graded = self.official if official else self.sensible
        # Sorted, so that the order of a file's rows cannot move an interval.
        clusters = (each for _, each in sorted(by_cluster(items).items()))
        return Tally([self.benchmark.count([graded[i.id] for i in each]) for each in clusters])


def unclear_note(readings: Iterable[Readings]) -> list[str]:
    """An answer that the rules cannot place lowers a score, so the user hears of it."""
    unclear = [
        graded
        for each in readings
        for graded in each.sensible.values()
        if graded.reading == UNCLEAR and not each.benchmark.merit(graded)
    ]
    if not unclear:
        return []
    first = min(unclear, key=lambda graded: graded.item.id)
    return [
        f"Answers that are unclear, and so not counted as right: {len(unclear)}. One is "
        f"{quoted(first.answer.text)} for item {first.item.id}, whose truth is "
        f"{quoted(first.item.truth[0])}."
    ]


def scorable(
    benchmark: Benchmark, items: Sequence[Item], answers: Sequence[Mapping[str, Answer]]
) -> list[Item]:
    """The items that every variant has answered."""
    gaps = [item for item in items if any(item.id not in each for each in answers)]
    if benchmark.needs_whole_clusters:
        broken = {item.cluster for item in gaps}
        return [item for item in items if item.cluster not in broken]
    unanswered = {item.id for item in gaps}
    return [item for item in items if item.id not in unanswered]


def by_part(items: Iterable[Item]) -> dict[str, list[Item]]:
    parts = defaultdict(list)
    for item in items:
        for part in item.parts:
            parts[part].append(item)
    return dict(sorted(parts.items()))

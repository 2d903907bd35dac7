"""A search of a method's parameters on some images, and a test of the winner on the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

from resdec_vllm.evaluation.benchmarks.base import Benchmark
from resdec_vllm.evaluation.comparison import Outcome, Unanswered, answered, compare
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.grading import Readings
from resdec_vllm.evaluation.items import Item, by_cluster, draw
from resdec_vllm.evaluation.methods import STANDARD, Method, Search, with_baselines
from resdec_vllm.evaluation.run import Run
from resdec_vllm.evaluation.statistics import LEAST_CLUSTERS

Ask = Callable[[Sequence[Item], Sequence[Method], str], None]


@dataclass(frozen=True)
class Tuning:
    images: int  # that the search saw
    trials: dict[str, float | None]  # the primary metric on those, best first
    winner: str
    left_out: int
    unanswered: list[Unanswered]
    # What to send: the winner only if the held-out images confirm it.
    decoding: str | dict[str, object]
    min_p: float | None


def split(items: Sequence[Item], search: Search, seed: int) -> tuple[list[Item], list[Item]]:
    """The items to confirm on, and those to search on. No image is in both."""
    clusters = len(by_cluster(items))
    held_out = round(clusters * search.held_out)
    if held_out < LEAST_CLUSTERS or held_out == clusters:
        raise EvaluationError(
            f"Tuning needs at least {LEAST_CLUSTERS} images to confirm on, and others to search "
            f"on. Of {clusters}, --held-out {search.held_out} keeps {held_out}."
        )
    return draw(items, held_out, f"held out {seed}", evenly=False)


def tune(run: Run, benchmark: Benchmark, search: Search, ask: Ask) -> tuple[Tuning, Outcome]:
    """Each stage starts from the best so far. Then the test."""
    held_out, items = split(run.items, search, run.settings.sampler.seed)
    best = search.defaults
    for name in chain(*search.stages):
        best = replace(best, **{name: _nearest(getattr(search, name), getattr(best, name))})
    tried = [STANDARD]
    for names in search.stages:
        grid = product(*(getattr(search, name) for name in names))
        stage = [replace(best, **dict(zip(names, values, strict=True))) for values in grid]
        tried = list(dict.fromkeys([*tried, *map(Method.of, stage)]))
        ask(items, tried, f"Searching {' and '.join(names)}")
        scored, unanswered = answered(run, benchmark, items, tried)
        trials = _ranked(run, benchmark, scored, tried)
        best = next(method.params for method in trials if method.params)

    winner = Method.of(best)
    methods = with_baselines([winner], run.settings.sampler)
    ask(held_out, methods, "Confirming")
    outcome = compare(run, benchmark, held_out, methods)
    advised = _advised(outcome, winner, methods)
    tuning = Tuning(
        len(by_cluster(scored)),
        {method.label: value for method, value in trials.items()},
        winner.label,
        len(items) - len(scored),
        unanswered,
        advised.decoding,
        advised.min_p or None,
    )
    return tuning, outcome


def _advised(outcome: Outcome, winner: Method, methods: Sequence[Method]) -> Method:
    """The simplest method that beats standard decoding, unless the winner beats that one too."""
    comparisons = outcome.summary.overall.comparisons
    wins = {(each.method, each.baseline) for each in comparisons if each.verdict == "better"}
    advised = next((m for m in methods if (m.label, STANDARD.label) in wins), STANDARD)
    return winner if (winner.label, advised.label) in wins else advised


def _ranked(
    run: Run, benchmark: Benchmark, items: Sequence[Item], methods: Sequence[Method]
) -> dict[Method, float | None]:
    """Of methods that tie, the one with more of the defaults leads, and then the first tried."""
    [metric] = (m for m in benchmark.metrics(items) if m.key == benchmark.primary)
    values = {
        method: Readings.of(benchmark, items, run.answers(method)).tally(items).value(metric)
        for method in methods
    }
    order = sorted(values, key=lambda m: (-metric.better * (values[m] or 0), m.label.count("=")))
    return {method: values[method] for method in order}


def _nearest(values: Sequence[float], wanted: float) -> Any:
    return min(values, key=lambda value: abs(value - wanted))

"""Why ResDec changed a token."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from matplotlib.figure import Figure

from resdec_vllm.methods.explanation import RIVALS, Trace
from resdec_vllm.methods.resdec.step import weighing_of

_PHASES = {"PSAP": "#d8dee4", "SAP": "#aceebb", "EDP": "#fae17d"}


@dataclass(frozen=True)
class Rival:
    token: str
    role: str
    logits: list[float]  # the model's own, over the history and then now
    guided: float


@dataclass(frozen=True)
class Change:
    legend: ClassVar[str] = (
        "Each plot runs over the window, and a position is named after the token that the model "
        "had just read. The least divergent pair of neighbours is the valley (SAP). What comes "
        "before it (PSAP) is dropped; the valley and the rest (EDP) are averaged by their "
        "confidence, and mixed into the current logits."
    )
    caption: ClassVar[str] = "The JSD curve, the confidence weights and the rivals' logits"
    columns: ClassVar[tuple[str, ...]] = "token", "logit now", "with ResDec", ""

    positions: list[str]  # the token at each position of the history, then the current one
    jsd: list[float]
    valley: int
    weights: list[float]
    rivals: list[Rival]

    def rows(self) -> Iterator[Sequence[str | float]]:
        return ((each.token, each.logits[-1], each.guided, each.role) for each in self.rivals)

    def plot(self, figure: Figure) -> None:
        figure.set_size_inches(12, 3.1)
        figure.subplots_adjust(left=0.05, right=0.89, bottom=0.3, top=0.9, wspace=0.2)
        curve, weights, logits = figure.subplots(1, 3)
        past = range(len(self.weights))

        curve.plot([at + 0.5 for at in past[:-1]], self.jsd, "o-", color="black")
        valley, last = self.valley, past[-1]
        spans = (0, valley), (valley, min(valley + 1, last)), (valley + 1, last)
        for (name, colour), (start, end) in zip(_PHASES.items(), spans, strict=True):
            if end > start:
                curve.axvspan(start, end, color=colour, alpha=0.6, linewidth=0)
                place = curve.get_xaxis_transform()
                curve.text((start + end) / 2, 0.98, name, ha="center", va="top", transform=place)
        curve.set_ylim(0, 1.2 * max([*self.jsd, 1e-6]))
        _label(curve, "JSD of neighbours", self.positions[:-1])

        weights.bar(past, self.weights, color="#0969da")
        _label(weights, "Confidence weights", self.positions[:-1])

        for rival in self.rivals:
            main = rival.role != ""
            logits.plot(rival.logits, "o-", markersize=3, linewidth=2 if main else 0.8)
        logits.axvspan(valley - 0.3, last + 0.3, color="#ddf4ff", zorder=0)
        names = [rival.token for rival in self.rivals]
        logits.legend(logits.get_lines(), names, frameon=False, loc=(1.01, 0.2))
        _label(logits, "Rivals' logits", self.positions)


def changes_of(trace: Trace) -> dict[int, Change]:
    return {at: _change_of(trace, at) for at in trace.steps}


def _change_of(trace: Trace, at: int) -> Change:
    step, name, before = trace.steps[at], trace.name, trace.prompt + trace.answer[:at]
    weighing = weighing_of(step.current, step.raw, step.recorded, step.table)
    used = int(weighing.history.sum())
    first = weighing.history.shape[1] - used
    ids, guided = step.ids[0].tolist(), step.guided[0].tolist()
    roles = {0: "the model's choice", ids.index(trace.answer[at]): "ResDec's choice"}
    plausible = [column for column, logit in enumerate(guided) if math.isfinite(logit)]
    rivals = [
        Rival(name(ids[at]), roles.get(at, ""), step.raw[0, first:, at].tolist(), guided[at])
        for at in list(dict.fromkeys([*roles, *plausible]))[:RIVALS]
    ]
    return Change(
        # Some models have positions before any token: GIT's image, or a decoder's start.
        ["(start)"] * (used + 1 - len(before)) + [name(token) for token in before[-used - 1 :]],
        (weighing.twice_jsd[0, first:] / 2).tolist(),
        used - int(weighing.delta.sum()),
        weighing.weights[0, first:].tolist(),
        rivals,
    )


def _label(axes: Any, title: str, tokens: Sequence[str]) -> None:
    axes.set_title(title, loc="left")
    names = [token if len(token) <= 13 else token[:10] + "..." for token in tokens]
    axes.set_xticks(range(len(names)), names, rotation=55, ha="right", rotation_mode="anchor")

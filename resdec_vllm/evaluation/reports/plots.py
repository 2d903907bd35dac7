"""Plots, as data URLs."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from resdec_vllm.evaluation.comparison import Table
from resdec_vllm.evaluation.images import Picture, data_url

if TYPE_CHECKING:
    from resdec_vllm.evaluation.explanation import grounded, resdec

_COLOURS = {"better": "#1a7f37", "worse": "#cf222e"}
_PLAIN = "#57606a"
_PHASES = {"PSAP": "#d8dee4", "SAP": "#aceebb", "EDP": "#fae17d"}
_MAP_PIXELS, _MAP_RANGE = 320, 8
_STYLE: Any = {
    # A token such as "$x$" is not a formula, and the browser has fonts for every script.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "resdec",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def differences(table: Table) -> str:
    """Each metric's paired difference and its interval, a panel for each comparison."""
    with _styled():
        count = len(table.comparisons)
        figure = Figure((9, count * (0.9 + 0.26 * len(table.metrics))), layout="constrained")
        panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
        for axes, comparison in zip(panels, table.comparisons, strict=True):
            for row, each in enumerate(comparison.sensible.values()):
                if each.value is not None and each.low is not None:
                    colour = _COLOURS.get(each.verdict, _PLAIN)
                    axes.hlines(row, each.low, each.high, color=colour, linewidth=2)
                    axes.plot(each.value, row, "o", color=colour)
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_yticks(range(len(table.metrics)), table.metrics.values())
            axes.set_ylim(len(table.metrics) - 0.5, -0.5)
            axes.set_title(f"{comparison.method} less {comparison.baseline}", loc="left")
        return _url(figure)


def change(step: "resdec.Change") -> str:
    """The JSD curve, the confidence weights and the rivals' logits, over one window."""
    with _styled():
        figure = Figure((12, 3.1))
        figure.subplots_adjust(left=0.05, right=0.89, bottom=0.3, top=0.9, wspace=0.2)
        curve, weights, logits = figure.subplots(1, 3)
        past = range(len(step.weights))

        curve.plot([at + 0.5 for at in past[:-1]], step.jsd, "o-", color="black")
        valley, last = step.valley, past[-1]
        spans = (0, valley), (valley, min(valley + 1, last)), (valley + 1, last)
        for (name, colour), (start, end) in zip(_PHASES.items(), spans, strict=True):
            if end > start:
                curve.axvspan(start, end, color=colour, alpha=0.6, linewidth=0)
                place = curve.get_xaxis_transform()
                curve.text((start + end) / 2, 0.98, name, ha="center", va="top", transform=place)
        curve.set_ylim(0, 1.2 * max([*step.jsd, 1e-6]))
        _label(curve, "JSD of neighbours", step.positions[:-1])

        weights.bar(past, step.weights, color="#0969da")
        _label(weights, "Confidence weights", step.positions[:-1])

        for rival in step.rivals:
            main = rival.role != ""
            logits.plot(rival.logits, "o-", markersize=3, linewidth=2 if main else 0.8)
        logits.axvspan(valley - 0.3, last + 0.3, color="#ddf4ff", zorder=0)
        names = [rival.token for rival in step.rivals]
        logits.legend(logits.get_lines(), names, frameon=False, loc=(1.01, 0.2))
        _label(logits, "Rivals' logits", step.positions)
        return _url(figure)


def evidence(step: "grounded.Change", picture: Picture) -> str:
    """The two choices' log-probabilities over the picture, on one scale."""
    rivals, image = step.rivals[:2], picture.decode()
    image.thumbnail((_MAP_PIXELS, _MAP_PIXELS))
    top = max(rival.evidence for rival in rivals)
    scale = Normalize(top - _MAP_RANGE, top, clip=True)
    with _styled():
        figure = Figure((8, 3.2 if step.layout else 1.6), layout="constrained")
        for axes, rival in zip(figure.subplots(1, 2), rivals, strict=True):
            axes.set_title(f"{rival.token}, {rival.role}", loc="left")
            if step.layout is None:
                drawn = axes.imshow(rival.by_position[None], "inferno", scale, aspect="auto")
                axes.set(yticks=[], xlabel="image position, in the prompt's order")
                continue
            axes.imshow(image.convert("L"), "gray", extent=(-1, 1, -1, 1))
            (width, height), grid = step.layout.covers, step.layout.arrange(rival.by_position)
            place = -width, width, -height, height
            drawn = axes.imshow(grid, "inferno", scale, extent=place, alpha=0.6)
            row, column = (np.argwhere(grid == grid.max())[0] + 0.5) / grid.shape * 2 - 1
            axes.plot(column * width, -row * height, "o", color="cyan", fillstyle="none", ms=12)
            axes.set_aspect(image.height / image.width)
            axes.set_axis_off()
        figure.colorbar(drawn, label="log-probability")
        return _url(figure)


def _label(axes: Any, title: str, tokens: Sequence[str]) -> None:
    axes.set_title(title, loc="left")
    names = [token if len(token) <= 13 else token[:10] + "..." for token in tokens]
    axes.set_xticks(range(len(names)), names, rotation=55, ha="right", rotation_mode="anchor")


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _url(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return data_url("image/svg+xml", svg.getvalue())

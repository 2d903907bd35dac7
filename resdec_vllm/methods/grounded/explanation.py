"""Why the grounded method changed a word, and where in the picture its evidence lies."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL.Image import Image

from resdec_vllm.methods.explanation import RIVALS, Layout, Trace
from resdec_vllm.methods.grounded.evidence import log_probabilities, positions_per_piece
from resdec_vllm.methods.grounded.processor import Step

_MAP_PIXELS, _MAP_RANGE = 320, 8


@dataclass(frozen=True)
class Rival:
    token: str
    role: str
    logit: float
    evidence: float
    is_new: bool
    guided: float
    by_position: NDArray[np.floating]  # its log-probability at each image position


@dataclass(frozen=True)
class Change:
    legend: ClassVar[str] = (
        "A map shows how likely the model found a word at each image position, and its evidence "
        "is the highest of those, which is ringed. A position has also seen those before it, so "
        "evidence can lie after its object: to the right, or below. A word that is new to the "
        "answer gets a bonus."
    )
    caption: ClassVar[str] = "Both words' log-probabilities over the image"
    columns: ClassVar[tuple[str, ...]] = "word", "logit now", "evidence", "new", "grounded", ""

    picture: Image
    layout: Layout | None
    rivals: list[Rival]

    def rows(self) -> Iterator[Sequence[str | float]]:
        for each in self.rivals:
            is_new = "yes" if each.is_new else "no"
            yield each.token, each.logit, each.evidence, is_new, each.guided, each.role

    def plot(self, figure: Figure) -> None:
        rivals, image = self.rivals[:2], self.picture
        top = max(rival.evidence for rival in rivals)
        scale = Normalize(top - _MAP_RANGE, top, clip=True)
        figure.set_size_inches(8, 3.2 if self.layout else 1.6)
        figure.set_layout_engine("constrained")
        for axes, rival in zip(figure.subplots(1, 2), rivals, strict=True):
            axes.set_title(f"{rival.token}, {rival.role}", loc="left")
            if self.layout is None:
                drawn = axes.imshow(rival.by_position[None], "inferno", scale, aspect="auto")
                axes.set(yticks=[], xlabel="image position, in the prompt's order")
                continue
            axes.imshow(image.convert("L"), "gray", extent=(-1, 1, -1, 1))
            (width, height), grid = self.layout.covers, self.layout.arrange(rival.by_position)
            place = -width, width, -height, height
            drawn = axes.imshow(grid, "inferno", scale, extent=place, alpha=0.6)
            row, column = (np.argwhere(grid == grid.max())[0] + 0.5) / grid.shape * 2 - 1
            axes.plot(column * width, -row * height, "o", color="cyan", fillstyle="none", ms=12)
            axes.set_aspect(image.height / image.width)
            axes.set_axis_off()
        figure.colorbar(drawn, label="log-probability")


@torch.no_grad()
def changes_of(trace: Trace) -> dict[int, Change]:
    image = trace.image_states
    assert image is not None
    tokens = sorted({token for step in trace.steps.values() for token in step.ids[0].tolist()})
    [states] = image.by_row()
    pieces = states.split(positions_per_piece(image.compute_logits(states[:1]).shape[1]))
    found = torch.cat([log_probabilities(image.compute_logits(p))[:, tokens] for p in pieces])
    by_position = dict(zip(tokens, found.T.cpu().numpy(), strict=True))
    picture = trace.picture.copy()
    picture.thumbnail((_MAP_PIXELS, _MAP_PIXELS))

    def rivals(step: Step, chosen: int) -> list[Rival]:
        ids, facts = step.ids[0].tolist(), step.facts
        roles = {0: "the model's choice", ids.index(chosen): "the grounded choice"}
        words = facts.movable[0]
        columns = dict.fromkeys([*roles, *words.nonzero().flatten().tolist()])
        return [
            Rival(
                trace.name(ids[at]),
                roles.get(at, ""),
                float(step.current[0, at]),
                float(facts.evidence[0, at]),
                bool(facts.is_new[0, at]),
                float(step.guided[0, at]),
                by_position[ids[at]],
            )
            for at in list(columns)[:RIVALS]
        ]

    return {
        at: Change(picture, trace.layout, rivals(step, trace.answer[at]))
        for at, step in trace.steps.items()
    }

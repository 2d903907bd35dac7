"""Why the grounded method changed a word, and where in the picture its evidence lies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from resdec_vllm.evaluation.explanation.layout import Layout, Values
from resdec_vllm.evaluation.explanation.resdec import RIVALS
from resdec_vllm.generation.grounded import GroundedStep
from resdec_vllm.generation.sight import Sight


@dataclass(frozen=True)
class Rival:
    token: str
    role: str
    logit: float
    evidence: float
    is_new: bool
    guided: float
    by_position: Values  # its log-probability at each image position


@dataclass(frozen=True)
class Change:
    layout: Layout | None
    rivals: list[Rival]  # the model's choice, the grounded one, then other words of the head


@torch.no_grad()
def changes_of(
    steps: Mapping[int, tuple[GroundedStep, int]],
    sight: Sight,
    layout: Layout | None,
    name: Callable[[int], str],
) -> dict[int, Change]:
    """`steps` has each changed step, and the token that it chose."""
    tokens = sorted({token for step, _ in steps.values() for token in step.ids[0].tolist()})
    by_position = dict(zip(tokens, sight.by_position(0, tokens).T.cpu().numpy(), strict=True))

    def rivals(step: GroundedStep, chosen: int) -> list[Rival]:
        ids, facts = step.ids[0].tolist(), step.facts
        roles = {0: "the model's choice", ids.index(chosen): "the grounded choice"}
        words = facts.movable[0]
        columns = dict.fromkeys([*roles, *words.nonzero().flatten().tolist()])
        return [
            Rival(
                name(ids[at]),
                roles.get(at, ""),
                float(step.current[0, at]),
                float(facts.evidence[0, at]),
                bool(facts.is_new[0, at]),
                float(step.guided[0, at]),
                by_position[ids[at]],
            )
            for at in list(columns)[:RIVALS]
        ]

    return {at: Change(layout, rivals(*each)) for at, each in steps.items()}

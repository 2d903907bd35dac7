"""Why ResDec changed a token."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from resdec_vllm.core.replay import Step
from resdec_vllm.core.step import weighing_of

RIVALS = 5


@dataclass(frozen=True)
class Rival:
    token: str
    role: str
    logits: list[float]  # the model's own, over the history and then now
    guided: float


@dataclass(frozen=True)
class Change:
    positions: list[str]  # the token at each position of the history, then the current one
    jsd: list[float]
    valley: int
    weights: list[float]
    rivals: list[Rival]  # the model's choice, ResDec's, then others of the head


def change_of(step: Step, chosen: int, before: Sequence[int], name: Callable[[int], str]) -> Change:
    weighing = weighing_of(step.current, step.raw, step.recorded, step.table)
    used = int(weighing.history.sum())
    first = weighing.history.shape[1] - used
    ids, guided = step.ids[0].tolist(), step.guided[0].tolist()
    roles = {0: "the model's choice", ids.index(chosen): "ResDec's choice"}
    head = [column for column, logit in enumerate(guided) if math.isfinite(logit)]
    rivals = [
        Rival(name(ids[at]), roles.get(at, ""), step.raw[0, first:, at].tolist(), guided[at])
        for at in list(dict.fromkeys([*roles, *head]))[:RIVALS]
    ]
    return Change(
        # Some models have positions before any token: GIT's image, or a decoder's start.
        ["(start)"] * (used + 1 - len(before)) + [name(token) for token in before[-used - 1 :]],
        (weighing.twice_jsd[0, first:] / 2).tolist(),
        used - int(weighing.delta.sum()),
        weighing.weights[0, first:].tolist(),
        rivals,
    )

"""ResDec as a research script has it: one request, whole logit rows, the paper's formulas."""

import math
from collections import deque

import torch
from torch import Tensor

from resdec_vllm.methods.resdec import ResDec


def _jsd(p: Tensor, q: Tensor) -> float:
    m = (p + q) / 2
    return float((p * (p / m).log()).sum() + (q * (q / m).log()).sum()) / 2


class OneRequest:
    def __init__(self, params: ResDec, prompt_logits: Tensor) -> None:
        self.params = params
        self.history = deque(prompt_logits, maxlen=params.window)

    def step(self, logits: Tensor) -> Tensor:
        pool = logits.topk(self.params.candidates).indices
        p = [past[pool].softmax(0) for past in self.history]
        curve = [_jsd(p[i], p[i + 1]) for i in range(len(p) - 1)]
        valley = curve.index(min(curve)) if curve else 0

        confidence = torch.stack([-each.log().mean() for each in p[valley:]])
        delta = torch.stack(list(self.history)[valley:])
        residual = (confidence[:, None] * delta).sum(0) / confidence.sum()
        blended = (1 - self.params.alpha) * logits + self.params.alpha * residual

        probabilities = logits.softmax(0)
        plausible = torch.zeros_like(logits, dtype=torch.bool)
        plausible[pool] = True
        plausible &= probabilities >= self.params.beta * probabilities.max()
        self.history.append(logits.clone())
        return blended.masked_fill(~plausible, -math.inf)

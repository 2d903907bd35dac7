"""One forward pass, whose requests' tokens lie end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.runtime.slots import HostIndex


class Schedule(NamedTuple):
    slots: Tensor  # [requests]
    starts: Tensor  # [requests + 1], each request's first token, then the end
    positions: Tensor  # [tokens]
    token_ids: Tensor  # [tokens]
    host_slots: HostIndex  # [requests]
    host_lengths: HostIndex  # [requests], no less than each request's tokens
    host_in_prompt: NDArray[np.bool_]  # [requests], true if some of its tokens may be prompt
    host_positions: HostIndex  # [requests], no less than its first token's; exact in a prompt


class Outputs(NamedTuple):
    states: Tensor  # [tokens, ...], the final hidden states
    logits: Tensor  # [rows, vocab], the model's own, for the tokens that are drawn from
    logit_tokens: Tensor  # [rows], the token that each row belongs to


def picked(
    picks: Tensor, slots: Tensor, starts: Tensor, positions: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each pick's token in the forward pass, its slot and its position.

    `picks` is [tokens, 2]: a request's place in the batch, and a token's from that request's end.
    """
    requests, from_end = picks.unbind(1)
    # A request with fewer tokens than the host allowed for repeats its first, which does no harm.
    tokens = (starts[requests + 1] - from_end).maximum(starts[requests])
    return tokens, slots[requests].long(), positions[tokens].long()

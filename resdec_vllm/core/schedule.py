"""The layout of one forward pass, whose requests' tokens lie end to end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.core.slots import HostIndex


class Schedule(NamedTuple):
    slots: Tensor  # [requests]
    starts: Tensor  # [requests + 1], each request's first token, then the end
    positions: Tensor  # [tokens]
    token_ids: Tensor  # [tokens]
    host_slots: HostIndex  # [requests]
    host_lengths: HostIndex  # [requests], no less than each request's tokens
    host_in_prompt: NDArray[np.bool_]  # [requests], true if some of its tokens may be prompt
    host_positions: HostIndex  # [requests], no less than its first token's; exact in a prompt

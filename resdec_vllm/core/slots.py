"""Which slots are opted in, and with what parameters: known on both the host and the device."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.core.params import Params, RowParams

HostIndex = NDArray[np.integer]
_WINDOW = RowParams._fields.index("window")
_CANDIDATES = RowParams._fields.index("candidates")


class Demand(NamedTuple):
    """What a batch's opted-in requests need, as the host knows it."""

    requests: int
    window: int
    candidates: int


class SlotTable:
    """Admission touches the host alone. The device catches up when a step next needs it."""

    def __init__(self, slots: int, device: torch.device) -> None:
        # A row of zeros is a slot that has not opted in. The last column marks a new occupant.
        self._host = np.zeros((slots, len(RowParams._fields) + 1), dtype=np.float32)
        self._device = torch.zeros(self._host.shape, dtype=torch.float32, device=device)
        self._stale = False

    def __len__(self) -> int:
        return len(self._host)

    def admit(self, slot: int, params: Params | None) -> None:
        self._stale |= params is not None or bool(self._host[slot, _WINDOW])
        self._host[slot] = 0 if params is None else (*params.as_row(), 1)

    def opted_in_on_host(self, slots: HostIndex) -> NDArray[np.bool_]:
        return np.asarray(self._host[slots, _WINDOW] > 0)

    def demand(self, slots: HostIndex) -> Demand | None:
        opted_in = slots[self.opted_in_on_host(slots)]
        if not len(opted_in):
            return None
        largest = self._host[opted_in].max(axis=0)
        return Demand(len(opted_in), int(largest[_WINDOW]), int(largest[_CANDIDATES]))

    def upload(self) -> Tensor | None:
        """Bring the device up to date. If it was not, returns a mask of the newly taken slots."""
        if not self._stale:
            return None
        # A fresh pinned copy: the transfer must neither wait nor see later admissions.
        staged = torch.empty(self._host.shape, dtype=torch.float32, pin_memory=self._device.is_cuda)
        self._device.copy_(staged.copy_(torch.from_numpy(self._host)), non_blocking=True)
        self._host[:, -1] = 0
        self._stale = False
        return self._device[:, -1] > 0

    def opted_in(self, slots: Tensor) -> Tensor:
        return self._device[slots, _WINDOW] > 0

    def row_params(self, slots: Tensor) -> RowParams:
        return RowParams.from_table(self._device[slots, :-1])

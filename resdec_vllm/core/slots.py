"""Which slots are opted in, and with what parameters: known on both the host and the device."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from resdec_vllm.core.params import AnyParams, RowParams

HostIndex = NDArray[np.integer]
_WINDOW = RowParams._fields.index("window")
_CANDIDATES = RowParams._fields.index("candidates")
# The columns after the parameters. Only grounded requests have a prompt's length.
PROMPT_LENGTH, CONSTRAINED = range(len(RowParams._fields), len(RowParams._fields) + 2)


class SlotTable:
    """Admission touches the host alone. The device catches up when a step next needs it."""

    def __init__(self, slots: int, device: torch.device) -> None:
        # A row of zeros is a slot that has not opted in.
        self._host = np.zeros((slots, CONSTRAINED + 1), dtype=np.float32)
        self._newly_taken = np.zeros(slots, dtype=np.bool_)
        self._stale = self._ever_wanted = False
        self.on_device = torch.zeros(self._host.shape, dtype=torch.float32, device=device)
        self.version = 0

    def __len__(self) -> int:
        return len(self._host)

    def admit(
        self, slot: int, params: AnyParams | None, prompt_length: int = 0, constrained: bool = False
    ) -> None:
        """`constrained` says that a grammar masks the request's logits."""
        self._host[slot] = 0 if params is None else (*params.as_row(), prompt_length, constrained)
        self._newly_taken[slot] = params is not None
        if params is not None:
            self._stale = self._ever_wanted = True
        self.version += 1

    def any_opted_in(self, slots: HostIndex) -> bool:
        return self._ever_wanted and bool(self._host[slots, _CANDIDATES].any())

    def windows(self, slots: HostIndex) -> HostIndex:
        """Zero for a slot that does not use ResDec."""
        return np.asarray(self._host[slots, _WINDOW], dtype=np.int64)

    def candidates(self, slots: HostIndex) -> HostIndex:
        """Zero for a slot that has not opted in."""
        return np.asarray(self._host[slots, _CANDIDATES], dtype=np.int64)

    def prompt_lengths(self, slots: HostIndex) -> HostIndex:
        """Zero for a slot that is not grounded."""
        return np.asarray(self._host[slots, PROMPT_LENGTH], dtype=np.int64)

    def constrained(self, slots: HostIndex) -> NDArray[np.bool_]:
        return np.asarray(self._host[slots, CONSTRAINED], dtype=np.bool_)

    def upload(self) -> Tensor | None:
        """Bring the device up to date. If it was not, returns a mask of the newly taken slots."""
        if not self._stale:
            return None
        device = self.on_device.device
        self.on_device.copy_(send(self._host, device))
        newly_taken = send(self._newly_taken, device)
        self._newly_taken[:] = self._stale = False
        return newly_taken

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Admissions made inside are undone, and every slot's history is then forgotten."""
        before = self._host.copy(), self._ever_wanted
        try:
            yield
        finally:
            self._host, self._ever_wanted = before
            self._newly_taken[:] = self._stale = True
            self.version += 1


def send(array: NDArray[np.generic], device: torch.device) -> Tensor:
    """A copy on the device. The transfer neither waits nor sees later changes to `array`."""
    staged = torch.from_numpy(array.copy())
    if device.type == "cuda":
        staged = staged.pin_memory()
    return staged.to(device, non_blocking=True)

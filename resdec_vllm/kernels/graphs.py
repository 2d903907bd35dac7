"""The middle of a pass as CUDA graphs: one launch in place of about fifteen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from resdec_vllm.kernels.fuser import require_same
from resdec_vllm.runtime.decoder import Decoder
from resdec_vllm.runtime.schedule import Outputs
from resdec_vllm.runtime.state import Guided, Size

Work = Callable[[], Guided]
# From work, to what does it again on the same memory, and the tensors that it then fills.
Capture = Callable[[Work], tuple[Callable[[], object], Guided]]

_BUCKETS = (1, 2, 4, 8, 16, 32, 64, 96, 128, 192)


class _Replay(NamedTuple):
    inputs: list[Tensor]
    replay: Callable[[], object]
    results: Guided


class Graphs:
    """A `GuidePools`. Its results last until the next call."""

    def __init__(self, decoder: Decoder, capture: Capture) -> None:
        self._decoder = decoder
        self._replays: dict[tuple[Size, int, int], _Replay] = {}
        self.count = 0
        for size in reversed(decoder.sizes):
            self._capture_size(size, capture)

    def __call__(self, keys: Tensor, places: Tensor, size: Size, outputs: Outputs) -> Guided:
        found = self._replays.get((size, keys.shape[0], keys.shape[1]))
        if found is None:
            return self._decoder.guide_pools(keys, places, size, outputs)
        torch._foreach_copy_(found.inputs, [keys, places])
        found.replay()
        return found.results

    def check(self, keys: Tensor, places: Tensor, size: Size, outputs: Outputs) -> Guided:
        """A `GuidePools` that checks every graph of this size against the stages one by one."""
        expected = self._decoder.guide_pools(keys, places, size, outputs)
        for count in self._buckets(size):
            rows = torch.arange(count, device=keys.device) % len(keys)
            found = self(keys[rows], places[rows], size, outputs)
            require_same(found, [each[rows] for each in expected])
        return expected

    def _buckets(self, size: Size) -> list[int]:
        most = self._decoder.most_rows(size)
        return [*(count for count in _BUCKETS if count < most), most]

    def _capture_size(self, size: Size, capture: Capture) -> None:
        decoder, buckets = self._decoder, self._buckets(size)
        # Rows beyond a batch's hold zeros or an earlier batch's: safe to read, and then ignored.
        keys = decoder.table.on_device.new_zeros(buckets[-1], size.candidates, dtype=torch.int64)
        places = keys.new_zeros(buckets[-1], 2)
        nothing = Outputs(keys[:0], keys[:0], keys[:0])
        for bucket in reversed(buckets):
            inputs = keys[:bucket], places[:bucket]
            replay, results = capture(partial(decoder.guide_pools, *inputs, size, nothing))
            self.count += 1
            for rows in range(1, bucket + 1):
                self._replays[size, rows, size.candidates] = _Replay(
                    [keys[:rows], places[:rows]], replay, tuple(each[:rows] for each in results)
                )


def cuda_capture() -> Capture:
    """Its graphs share their memory, which is safe because they run one at a time."""
    memory = torch.cuda.graph_pool_handle()

    def capture(work: Work) -> tuple[Callable[[], object], Guided]:
        work()  # Nothing may load or compile during a capture.
        graph = torch.cuda.CUDAGraph()
        with (
            # A capture that fails does not switch back from its own stream.
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, pool=memory, capture_error_mode="thread_local"),
        ):
            results = work()
        return graph.replay, results

    return capture

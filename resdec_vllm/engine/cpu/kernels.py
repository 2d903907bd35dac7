"""Triton's interpreter pays for each block, so give vLLM's vocabulary-wide kernels just one."""

import importlib
import math
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any

from triton import next_power_of_2
from vllm.triton_utils.dispatcher import register_kernels

# Each kernel, and its argument that takes one maximum for each block, if it has one.
_KERNELS = {
    "sample.gumbel._gumbel_sample_kernel": 2,
    "sample.logprob._topk_log_softmax_kernel": None,
    "sample.logprob._ranks_kernel": None,
    "sample.min_p._min_p_kernel": None,
    "spec_decode.rejection_sampler_utils._resample_kernel": 2,
}


class _OneBlock:
    def __init__(self, kernel: Any, maxima_argument: int | None) -> None:
        self._kernel = kernel
        self._maxima_argument = maxima_argument
        self._vocab_argument = kernel.arg_names.index("vocab_size")

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        def launch(*args: Any, **kwargs: Any) -> None:
            kwargs["BLOCK_SIZE"] = next_power_of_2(args[self._vocab_argument])
            if self._maxima_argument is not None:
                # The blocks that no longer run must lose the comparison that follows.
                args[self._maxima_argument].fill_(-math.inf)
            self._kernel[grid[:1]](*args, **kwargs)

        return launch


@cache
def widen_vocabulary_kernels() -> None:
    # It replaces helpers that the kernels' modules bind on import, so it comes first.
    importlib.import_module("vllm.v1.worker.cpu.shm")
    launchers = {}
    for path, maxima_argument in _KERNELS.items():
        name = f"vllm.v1.worker.gpu.{path}"
        launchers[name] = _OneBlock(pkgutil.resolve_name(name), maxima_argument)
    register_kernels(launchers)

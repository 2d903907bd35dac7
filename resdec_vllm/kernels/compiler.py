"""One stage through torch.compile's back end, Inductor.

`torch.compile` itself spends longer on guards and wrappers in each call than a small stage takes,
and compiles again whenever it likes. So the generated code is called directly, and `fuser` does the
guarding. These parts of torch are private; if they change, the start-up check turns fusion off.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

_OPTIONS = {
    # Tensor ranks each draw the token, so they must not tune their sums into different orders.
    "deterministic": True,
    # Indices are the step's own.
    "assert_indirect_indexing": False,
}


def compile_stage(
    stage: Callable[..., Any],
    arguments: Sequence[Any],
    varying: Sequence[int],
    options: Mapping[str, Any],
) -> Callable[..., Any]:
    """`varying` counts each argument's leading dimensions that may have any size from 1 up."""
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner
    from torch.fx.experimental.proxy_tensor import make_fx

    places = [place for place, each in enumerate(arguments) if isinstance(each, Tensor)]
    returns_tensor = False

    def of_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
        nonlocal returns_tensor
        given = dict(enumerate(arguments)) | dict(zip(places, tensors, strict=True))
        result = stage(*given.values())
        returns_tensor = isinstance(result, Tensor)
        return tuple(each.contiguous() for each in ((result,) if returns_tensor else result or ()))

    generated: list[Any] = []

    def generate(*args: Any, **kwargs: Any) -> Any:
        generated.append(compile_fx_inner(*args, **kwargs))
        return generated[-1]

    # A hit in that cache would pass `generate` by. Inductor's own cache still serves.
    uncached = torch._functorch.config.patch(enable_autograd_cache=False)
    with torch.inference_mode(False), torch.no_grad(), uncached:
        symbolic = _symbolic([(arguments[place], varying[place]) for place in places])
        graph = make_fx(of_tensors, tracing_mode="symbolic")(*symbolic)
        compile_fx(graph, symbolic, generate, config_patches=_OPTIONS | dict(options))
    [code] = generated
    call = code.current_callable

    def compiled(*given: Any) -> Any:
        results = call([given[place] for place in places])
        return results[0] if returns_tensor else results

    return compiled


def _symbolic(examples: list[tuple[Tensor, int]]) -> list[Tensor]:
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, ShapeEnv, StatelessSymbolicContext

    mode = FakeTensorMode(shape_env=ShapeEnv())
    tensors = []
    for example, varying in examples:
        # torch would take a size of 1 to be fixed.
        shape = [max(size, 2) for size in example.shape[:varying]] + [*example.shape[varying:]]
        kinds = [DimDynamic.DYNAMIC] * varying + [DimDynamic.STATIC] * (example.ndim - varying)
        stand_in = torch.empty(shape, dtype=example.dtype, device="meta")
        context: Any = StatelessSymbolicContext(dynamic_sizes=kinds)
        sizes = mode.from_tensor(stand_in, symbolic_context=context).shape
        with mode:
            tensors.append(torch.empty(sizes, dtype=example.dtype, device=example.device))
    return tensors

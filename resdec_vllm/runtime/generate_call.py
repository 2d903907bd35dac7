"""What one call of `generate` in transformers offers a method's logits processor."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from resdec_vllm.runtime.scope import Scope


class ImageStates(Protocol):
    """The final hidden states at a batch's image positions, once the prompts' pass is over."""

    def by_row(self) -> list[Tensor]: ...

    def compute_logits(self, states: Tensor) -> Tensor: ...


class Call(NamedTuple):
    language_model: Any  # the module whose forward pass gives the logits
    hooks: ExitStack  # closed when the call ends
    scope: Scope
    attention_mask: Tensor | None = None  # the caller's
    cached: int = 0  # the length of the cache that the caller passes
    image_states: ImageStates | None = None  # for a method that reads the image
    observe: Callable[[Any], None] = lambda step: None  # takes the inside of each step


@contextmanager
def after_each_pass(module: Any, watch: Callable[[Any], None]) -> Iterator[None]:
    """`watch` gets each output. Other threads may be using the same model, and are ignored."""
    thread = threading.get_ident()

    def hook(_module: Any, _args: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            watch(output)

    with module.register_forward_hook(hook):
        yield


def require_left_padding(mask: Tensor) -> None:
    if not mask[:, -1].all():
        raise ValueError('`decoding` needs prompts padded on the left: set padding_side="left".')


def columns_needed(mask: Tensor, positions: int) -> int:
    """How many of the last columns hold each row's last `positions` tokens: at least that many.

    Padding can lie among them: InstructBLIP's goes between the image and the text.
    """
    real = mask.bool().flip(1)
    wanted = (real & (real.cumsum(dim=1) <= positions)).any(dim=0)
    return max([positions, *(wanted.nonzero().flatten() + 1).tolist()])

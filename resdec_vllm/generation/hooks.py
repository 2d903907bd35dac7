"""Finding a model's language model, and watching its forward passes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from transformers import GenerationMixin


def language_model_of(model: Any) -> Any:
    """The module whose forward pass gives the logits. InstructBLIP and adapters wrap theirs."""
    head = model.get_output_embeddings()
    owners = [
        module
        for module in model.modules()
        if isinstance(module, GenerationMixin) and head in (None, module.get_output_embeddings())
    ]
    if not owners:
        raise TypeError(f"{type(model).__name__} has no transformers language model inside")
    return owners[-1]


@contextmanager
def after_each_pass(module: Any, watch: Callable[[Any], None]) -> Iterator[None]:
    """`watch` gets each output. Other threads may be using the same model, and are ignored."""
    thread = threading.get_ident()

    def hook(_module: Any, _args: Any, output: Any) -> None:
        if threading.get_ident() == thread:
            watch(output)

    with module.register_forward_hook(hook):
        yield


def require_left_padding(mask: Any) -> None:
    if not mask[:, -1].all():
        raise ValueError('`decoding` needs prompts padded on the left: set padding_side="left".')

"""Finding the language model inside a model of transformers."""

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

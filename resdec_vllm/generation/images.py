"""The hidden states at a batch's image positions."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from resdec_vllm.generation.models import language_model_of
from resdec_vllm.runtime.generate_call import after_each_pass

_PLACEHOLDERS = "image_token_id", "image_token_index", "video_token_id", "video_token_index"
_MEDIA = (
    "pixel_values",
    "image_patches",
    "image_embeds",
    "image_hidden_states",
    "mm_encoder_outputs",
)
# For images and for videos, the first of these inputs has an entry for each, or for each tile.
_ONE_ENTRY_EACH = (
    ("image_grid_thw", "image_sizes", "pixel_values"),
    ("video_grid_thw", "pixel_values_videos"),
)


def image_mask(model: Any, inputs: Mapping[str, Any], cached: int = 0) -> Tensor | None:
    """[rows, columns], true at image and video positions. None if the batch has neither.

    `cached` is the length of the cache that `generate` gets.
    """
    ids, attended = inputs.get("input_ids", inputs.get("inputs")), inputs.get("attention_mask")
    given = [name for name, value in inputs.items() if value is not None]
    has_media = any(part in name for name in given for part in _MEDIA)
    configs = model.config, getattr(model.config, "vision_config", None)
    tokens = [each for c in configs for name in _PLACEHOLDERS if (each := getattr(c, name, None))]
    if tokens and cached and ids is not None:
        width = ids.shape[1]
        if width <= cached or (attended is not None and attended.shape[1] != width):
            raise ValueError("This method needs the `input_ids` of the cached positions too.")
    if ids is not None and not ids.is_floating_point():
        if (mask := torch.isin(ids, ids.new_tensor(tokens))).any():
            return mask
    elif tokens or ids is not None:
        raise ValueError("This method needs `input_ids`, to find the image positions.")
    if has_media:
        raise ValueError(
            "This method needs a model whose prompt has a token for each image position."
        )
    return None


def has_one_picture(model: Any, inputs: Mapping[str, Any], mask: Tensor, tokenizer: Any) -> Tensor:
    """[rows], false for a prompt with no image or video, or with several."""
    ids = inputs.get("input_ids", inputs.get("inputs"))
    # SmolVLM and Idefics3 end each image's tiles with one view of it whole.
    if (whole := tokenizer.get_added_vocab().get("<global-img>")) is not None:
        return torch.eq(ids, whole).sum(dim=1) == 1
    seeing = mask.any(dim=1)
    listed = [_count(inputs, names) for names in _ONE_ENTRY_EACH]
    if sum(listed) == seeing.sum():
        return seeing
    # LLaVA puts nothing between two images.
    if model.config.model_type == "llava" and inputs.get("image_sizes") is None:
        return mask.sum(dim=1) == int(model.config.image_seq_length)
    return (mask & ~pad(mask, (1, -1))).sum(dim=1) == 1


def _count(inputs: Mapping[str, Any], names: tuple[str, ...]) -> int:
    name = next((name for name in names if inputs.get(name) is not None), None)
    if name == "pixel_values" and getattr(inputs[name], "ndim", None) == 5:
        return len(inputs[name].flatten(0, 1))  # Idefics2 has a row of images for each prompt
    return len(inputs[name]) if name else 0


def body_of(model: Any) -> str:
    """The name, in the language model, of all that comes before its output head."""
    module = language_model_of(model)
    config = module.config
    if config.is_encoder_decoder or hasattr(config.get_text_config(), "cross_attention_layers"):
        raise ValueError(
            "This method needs logits at image positions. "
            "An encoder-decoder or cross-attention model has none."
        )
    for name in module.base_model_prefix, "model":
        if name in module._modules:
            return str(name)
    raise _cannot_see(module)


def _cannot_see(module: Any) -> ValueError:
    return ValueError(f"This method cannot see the hidden states of {type(module).__name__}.")


class ImageStates:
    """Serves one batch of prompts."""

    def __init__(self, model: Any, mask: Tensor, cached: int = 0) -> None:
        self._module, self._body = language_model_of(model), body_of(model)
        self._mask, self._column = mask, cached
        if mask[:, :cached].any():
            raise ValueError("This method reads the image positions, so the cache must end before.")
        self._chunks: list[list[Tensor]] = [[] for _ in mask]
        self._output_type: Any = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        with after_each_pass(getattr(self._module, self._body), self._keep):
            yield

    def by_row(self) -> list[Tensor]:
        if self._output_type is None:
            raise _cannot_see(self._module)
        return [torch.cat(chunks) for chunks in self._chunks]

    def _keep(self, output: Any) -> None:
        if self._column >= self._mask.shape[1]:
            return
        # Sampling several answers repeats each prompt.
        states = output[0][:: len(output[0]) // len(self._mask)]
        mask = self._mask[:, self._column : self._column + states.shape[1]].to(states.device)
        if mask.shape[1] != states.shape[1]:
            raise ValueError(
                "This method needs a model whose prompt has a token for each position."
            )
        for chunks, theirs, wanted in zip(self._chunks, states, mask, strict=True):
            chunks.append(theirs[wanted])
        self._column += states.shape[1]
        self._output_type = type(output)

    def compute_logits(self, states: Tensor) -> Tensor:
        """The model's own last lines, with any cap or scale: a copy whose body gives `states`."""
        output = self._output_type(last_hidden_state=states[None])
        stand_in = copy.copy(self._module)
        stand_in._modules = stand_in._modules | {self._body: lambda *_, **__: output}
        logits: Tensor = type(stand_in).forward(stand_in, inputs_embeds=states[None]).logits[0]
        return logits

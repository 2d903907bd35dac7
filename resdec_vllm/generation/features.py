"""Encoding an image once for all the prompts that have it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor
from transformers import GenerationMixin

CACHE_BYTES = 2**30


class ImageFeatures:
    """Each image's features, for models whose `generate` takes them in place of pixels."""

    def __init__(self, model: Any) -> None:
        self._encode = model.base_model.get_image_features
        self._arguments = set(inspect.signature(self._encode).parameters)
        self._kept: LRUCache[str, Any] = LRUCache(CACHE_BYTES, lambda each: _size(each[1].values()))

    @staticmethod
    def suit(model: Any) -> bool:
        encode = getattr(model.base_model, "get_image_features", None)
        return (
            encode is not None
            and "mm_encoder_outputs" in inspect.signature(model.forward).parameters
            and type(model).generate is GenerationMixin.generate
            # Features that depend on the question are not the image's alone.
            and not any("input_ids" in name for name in inspect.signature(encode).parameters)
        )

    def of(self, digest: str, inputs: Callable[[], Mapping[str, Any]]) -> Any:
        """`inputs` gives the processor's output for that image alone."""
        if (features := self._kept.get(digest)) is None:
            given = {name: value for name, value in inputs().items() if name in self._arguments}
            output = self._encode(**given, return_dict=True)
            # The same fields that transformers repeats for `num_return_sequences`.
            names = (name for name in ("pooler_output", "deepstack_features") if name in output)
            features = type(output), {name: output[name] for name in names}
            with suppress(ValueError):  # larger than the whole cache
                self._kept[digest] = features
        return features

    def in_place_of_pixels(self, inputs: Mapping[str, Any], each: Sequence[Any]) -> dict[str, Any]:
        kind, first = each[0]
        fields = {"pooler_output": _joined([f["pooler_output"] for _, f in each])}
        if "deepstack_features" in first:
            layers = zip(*(f["deepstack_features"] for _, f in each), strict=True)
            fields["deepstack_features"] = [*map(_joined, layers)]
        rest = {
            name: value
            for name, value in inputs.items()
            if not (name.startswith("pixel_values") or name == "image_patches")
        }
        return rest | {"mm_encoder_outputs": {"image": kind(**fields)}}


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], Tensor):
        return torch.cat(list(pieces))
    return [tensor for piece in pieces for tensor in piece]


def _size(value: Any) -> int:
    return value.nbytes if isinstance(value, Tensor) else sum(map(_size, value))

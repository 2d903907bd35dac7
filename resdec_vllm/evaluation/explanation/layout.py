"""Where in the picture each image position lies."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from resdec_vllm.evaluation.backends.checkpoint import Checkpoint
from resdec_vllm.methods.explanation import Layout

Values = NDArray[np.floating]


def layout_of(checkpoint: Checkpoint, image: Image, inputs: dict[str, Any]) -> Layout | None:
    """None where positions are not known to be a grid. InstructBLIP's are learned queries."""
    images, kind = checkpoint.processor.image_processor, checkpoint.model.config.model_type
    if kind in ("idefics3", "smolvlm"):
        tiles = images([[image]], return_row_col_info=True)
        return Layout(lambda values: _tiled(values, tiles["rows"][0][0], tiles["cols"][0][0]))
    if kind.startswith(("qwen2", "qwen3")) and "image_grid_thw" in inputs:
        _, height, width = (inputs["image_grid_thw"][0] // images.merge_size).tolist()
        return Layout(lambda values: values.reshape(height, width))
    if kind == "llava" and getattr(images, "do_center_crop", False):
        # It sees the middle square of the picture, unless that was padded to a square first.
        side = max(image.size) if getattr(images, "do_pad", False) else min(image.size)
        return Layout(_square, (side / image.width, side / image.height))
    return None


def _square(values: Values) -> Values:
    """A first position that is not a patch stands for the whole image."""
    side = math.isqrt(len(values))
    return values[len(values) - side**2 :].reshape(side, side)


def _tiled(values: Values, rows: int, columns: int) -> Values:
    """The tiles row by row, if any, and then the whole picture once more, coarsely."""
    *tiles, whole = map(_square, np.split(values, rows * columns + 1))
    if not tiles:
        return whole
    fine = np.block([tiles[row * columns : (row + 1) * columns] for row in range(rows)])
    return np.asarray(np.maximum(fine, whole.repeat(rows, axis=0).repeat(columns, axis=1)))

"""Where a prompt's images and videos lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from resdec_vllm.core.slots import HostIndex

_VISUAL = ("image", "video", "vision_chunk")


def visual_spans(features: Sequence[Any]) -> list[Any]:
    """vLLM's `PlaceholderRange` of each image or video, in the prompt's order."""
    return [each.mm_position for each in features if each.modality in _VISUAL]


def image_positions(spans: Sequence[Any]) -> HostIndex:
    """A span may hold text too, such as the names of an image's tiles."""
    runs = (run for span in spans for run in span.extract_embeds_range())
    return np.concatenate([np.arange(0), *(np.arange(first, last + 1) for first, last in runs)])

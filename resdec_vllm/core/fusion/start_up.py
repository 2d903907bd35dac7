"""Fusing a decoder before its first request, as far as this machine allows."""

from collections.abc import Callable

from torch import Tensor

from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.fusion.fuser import Fuser, summary
from resdec_vllm.core.fusion.graphs import Capture, Graphs, cuda_capture
from resdec_vllm.core.fusion.rehearsal import rehearse
from resdec_vllm.core.stages import plainly

# A GPU pays for each launch, and fused stages copy no rows of logits.
GPU_ROWS_PER_PASS = 256
UNFUSED = "unfused step"


def fuse(
    decoder: Decoder,
    compute_logits: Callable[[Tensor], Tensor],
    like: Tensor,
    warn: Callable[[str], object],
    on_all_ranks: Callable[[bool], bool] = bool,
    *,
    capture: Capture | None = None,
) -> str:
    """Returns what the step now is. `warn` is told of whatever stays unfused, now or later.

    `like` is any batch of the model's final hidden states. `capture` stands in for CUDA's.
    """
    fuser = Fuser(like.is_cuda, warn)
    decoder.run = fuser.rehearse
    rehearse(decoder, compute_logits, like)
    # Ranks that rounded differently could draw different tokens.
    if not on_all_ranks(fuser.failure is None):
        decoder.run = plainly
        warn(f"The step runs unfused, because of {fuser.failure or 'another rank'}.")
        return UNFUSED
    decoder.run = fuser
    if like.is_cuda:
        decoder.rows_per_pass = GPU_ROWS_PER_PASS
    if not (decoder.history.is_replayable and (like.is_cuda or capture)):
        return "fused step"

    try:
        graphs = Graphs(decoder, capture or cuda_capture())
        decoder.replay = graphs.rehearse
        rehearse(decoder, compute_logits, like)
    except Exception as error:
        decoder.replay = None
        warn(f"The step runs without CUDA graphs, because of {summary(error)}.")
        return "fused step"
    decoder.replay = graphs
    return f"fused step in {graphs.count} CUDA graphs"

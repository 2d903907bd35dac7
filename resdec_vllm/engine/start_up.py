"""Building a worker's decoder, during vLLM's profiling pass."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from vllm.distributed import get_tp_group
from vllm.tokenizers.registry import cached_tokenizer_from_config

from resdec_vllm.engine.image_cache import cached_images
from resdec_vllm.engine.log import logger, speaks_for_engine
from resdec_vllm.engine.model_head import find_head
from resdec_vllm.engine.refusals import why_not_with_model
from resdec_vllm.kernels.start_up import UNFUSED, fuse
from resdec_vllm.methods import METHODS
from resdec_vllm.runtime.decoder import Decoder
from resdec_vllm.runtime.slots import SlotTable
from resdec_vllm.runtime.state import Worker
from resdec_vllm.runtime.vocabulary import read_vocabulary
from resdec_vllm.serving.settings import current_settings

if TYPE_CHECKING:
    from vllm.config import VllmConfig


def start_decoder(
    config: "VllmConfig", slots: int, model: Any, dummy_states: Tensor
) -> tuple[Decoder, Tensor]:
    """The decoder, and as much memory as its largest step takes."""
    dummy_states = dummy_states[:1].clone()  # The profiling run's own are large.
    device, vocab = dummy_states.device, model.compute_logits(dummy_states.clone()).shape[1]
    # Without a tokenizer vLLM takes no output constraint.
    tokenizer = cached_tokenizer_from_config(config.model_config)
    worker = Worker(
        SlotTable(slots, device),
        model.compute_logits,
        dummy_states,
        partial(find_head, model, dummy_states, vocab),
        current_settings(),
        None if tokenizer is None else read_vocabulary(tokenizer, vocab).to(device),
        rows_per_request=1 + config.num_spec_tokens_for_verification,
        cached_images=cached_images(config),
        shows_logits=config.model_config.logprobs_mode == "processed_logits",
    )
    sees = config.model_config.supports_multimodal_inputs
    states = {
        name: method.new_state(worker)
        for name, method in METHODS.items()
        if (sees or not method.reads_image) and not why_not_with_model(method, config)
    }
    decoder = Decoder(worker, states)
    step = UNFUSED if current_settings().fusion == "off" else _fused(decoder)
    workspace = torch.zeros(decoder.working_bytes(vocab), dtype=torch.uint8, device=device)
    if speaks_for_engine():
        for name, state in states.items():
            said = METHODS[name].title, state.description, state.reserved_bytes / 1e6, slots
            logger.info("%s is active: %s, %.1f MB for %d requests.", *said)
        ending = f"{step} on {device}, with {workspace.nbytes / 1e6:.1f} MB of workspace"
        logger.info("The decoding methods run their %s.", ending)
    return decoder, workspace


def _fused(decoder: Decoder) -> str:
    if speaks_for_engine():
        logger.info("Compiling and checking the decoding step. RESDEC_FUSION=off skips this.")
    warn = partial(logger.warning, "Decoding stays exact, but is slower than it could be. %s")
    return fuse(decoder, warn, _on_all_ranks)


def _on_all_ranks(holds: bool) -> bool:
    failures = torch.tensor([not holds], dtype=torch.int32, device="cpu")
    if (group := get_tp_group()).world_size > 1:
        torch.distributed.all_reduce(failures, group=group.cpu_group)
    return not failures.item()

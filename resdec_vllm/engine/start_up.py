"""Building a worker's decoder, during vLLM's profiling pass."""

from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from vllm.distributed import get_tp_group
from vllm.tokenizers.registry import cached_tokenizer_from_config

from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.fusion.start_up import UNFUSED, fuse
from resdec_vllm.core.grounding.evidence import Evidence
from resdec_vllm.core.grounding.grounder import Grounder
from resdec_vllm.core.history.hidden import HiddenHistory
from resdec_vllm.core.history.logits import LogitHistory
from resdec_vllm.core.history.ring import Capacity, History
from resdec_vllm.core.params import MAX_CANDIDATES
from resdec_vllm.core.slots import SlotTable
from resdec_vllm.core.vocabulary import Vocabulary, read_vocabulary
from resdec_vllm.engine.evidence_cache import cached_rows
from resdec_vllm.engine.log import logger, speaks_for_engine
from resdec_vllm.engine.model_head import find_head
from resdec_vllm.engine.refusals import why_not_grounded
from resdec_vllm.settings import FUSION, current_settings

if TYPE_CHECKING:
    from vllm.config import VllmConfig


def start_decoder(
    config: "VllmConfig", table: SlotTable, model: Any, like: Tensor, vocab: int
) -> tuple[Decoder, Tensor]:
    """The decoder, and ballast to hold while vLLM measures what is left for its KV cache."""
    settings = current_settings()
    capacity = Capacity(len(table), settings.max_window, config.num_spec_tokens_for_verification)
    history: History
    if settings.history == "logits":
        history = LogitHistory(capacity, model.compute_logits, like, settings.width)
    else:
        history = HiddenHistory(capacity, find_head(model, like, vocab), like)
    shows_logits = config.model_config.logprobs_mode == "processed_logits"
    grounder = _grounder(config, table, model, like)
    decoder = Decoder(table, history, shows_logits, grounder, _vocabulary(config, model, like))

    step = UNFUSED if settings.fusion == "off" else _fused(decoder, model, like)
    ballast = torch.zeros(decoder.working_bytes(vocab), dtype=torch.uint8, device=like.device)
    if speaks_for_engine():
        logger.info(
            "ResDec is active: window up to %d, candidates up to %d, %s, "
            "%.1f MB of history for %d requests and %.1f MB of workspace on %s, %s.",
            history.window,
            MAX_CANDIDATES,
            history.description,
            history.reserved_bytes / 1e6,
            len(table),
            ballast.nbytes / 1e6,
            history.device,
            step,
        )
        if grounder:
            logger.info(
                "Grounded decoding is active: %.1f MB of evidence for %d requests and %d prompts "
                "in its cache.",
                grounder.reserved_bytes / 1e6,
                len(table),
                cached_rows(config),
            )
    return decoder, ballast


def _grounder(config: "VllmConfig", table: SlotTable, model: Any, like: Tensor) -> Grounder | None:
    if not config.model_config.supports_multimodal_inputs or why_not_grounded(config):
        return None
    evidence = Evidence(table, cached_rows(config), model.compute_logits, like)
    evidence.rehearse(like)
    return Grounder(table, evidence)


def _vocabulary(config: "VllmConfig", model: Any, like: Tensor) -> Vocabulary | None:
    """Without a tokenizer vLLM takes no output constraint, and grounded requests are refused."""
    if (tokenizer := cached_tokenizer_from_config(config.model_config)) is None:
        return None
    return read_vocabulary(tokenizer, model.compute_logits(like[:1].clone()).shape[1])


def _fused(decoder: Decoder, model: Any, like: Tensor) -> str:
    if speaks_for_engine():
        logger.info("Compiling and checking ResDec's step. %s=off skips this.", FUSION)
    warn = partial(logger.warning, "ResDec stays exact, but is slower than it could be. %s")
    return fuse(decoder, model.compute_logits, like, warn, _on_all_ranks)


def _on_all_ranks(holds: bool) -> bool:
    failures = torch.tensor([not holds], dtype=torch.int32, device="cpu")
    if (group := get_tp_group()).world_size > 1:
        torch.distributed.all_reduce(failures, group=group.cpu_group)
    return not failures.item()

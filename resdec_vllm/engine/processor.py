"""The logits processor: vLLM's slots and batches, translated for the core's decoder."""

from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from vllm.logger import init_logger
from vllm.v1.worker.gpu.sample.logits_processor.interface import (
    LogitsContext,
    LogitsProcessor,
    LogitsProcRequestState,
)

from resdec_vllm.core.decoder import Decoder, Schedule
from resdec_vllm.core.params import MAX_CANDIDATES, MAX_WINDOW
from resdec_vllm.core.slots import SlotTable
from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.hooks import require_fields

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.sampling_params import SamplingParams

# Under "vllm", so that it follows vLLM's logging settings.
logger = init_logger("vllm.resdec")

# The fields of vLLM's InputBatch that make a Schedule, in its order.
_SCHEDULE_FIELDS = (
    "idx_mapping",
    "query_start_loc",
    "positions",
    "idx_mapping_np",
    "num_scheduled_tokens",
)


class ResDecProcessor(LogitsProcessor):
    def __init__(self, vllm_config: "VllmConfig", req_states: LogitsProcRequestState) -> None:
        # Worker code, and the API process imports this module too.
        from vllm.v1.worker.gpu.input_batch import InputBatch

        require_fields(InputBatch, _SCHEDULE_FIELDS)
        require_fields(LogitsContext, ("expanded_idx_mapping", "pos", "idx_mapping_np"))
        self._config = vllm_config
        self._vocab: int = req_states.vocab_size
        self._table = SlotTable(req_states.max_num_reqs, req_states.device)
        self._decoder: Decoder | None = None

    def attach(self, model: nn.Module, hidden_states: Tensor) -> None:
        """Check the model's head and reserve the history."""
        from resdec_vllm.engine.model_head import find_head

        head = find_head(model, hidden_states, self._vocab)
        drafts = self._config.num_spec_tokens_for_verification
        self._decoder = Decoder(self._table, head, hidden_states, drafts)
        logger.info_once(
            "ResDec is active: window up to %d, candidates up to %d, %s head, "
            "%.1f MB of history for %d requests and %.1f MB of workspace on %s.",
            MAX_WINDOW,
            MAX_CANDIDATES,
            head.description,
            self._decoder.history.reserved_bytes / 1e6,
            len(self._table),
            head.reserved_bytes / 1e6,
            str(hidden_states.device),
        )

    def detach(self) -> None:
        self._decoder = None

    def add_request(self, req_idx: int, sampling_params: "SamplingParams") -> bool:
        # Cannot raise: the front end and the scheduler have both parsed these arguments.
        params = parse_flat(sampling_params.extra_args)
        self._table.admit(req_idx, params)
        return params is not None

    def record(self, hidden_states: Tensor, batch: Any) -> None:
        if self._decoder is not None:
            schedule = Schedule(*(getattr(batch, name) for name in _SCHEDULE_FIELDS))
            self._decoder.record(hidden_states, schedule)

    def apply(self, logits: Tensor, ctx: LogitsContext) -> Tensor:
        if self._decoder is not None:
            self._decoder.guide(logits, ctx.expanded_idx_mapping, ctx.pos, ctx.idx_mapping_np)
        return logits

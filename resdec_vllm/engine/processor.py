"""The logits processor: vLLM's slots and batches, translated for the core's decoder."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor
from vllm.v1.worker.gpu.sample.logits_processor.interface import (
    LogitsContext,
    LogitsProcessor,
    LogitsProcRequestState,
)

from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.grounding.grounder import Arrival
from resdec_vllm.core.history.ring import Outputs
from resdec_vllm.core.params import GroundedParams, Params
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import SlotTable
from resdec_vllm.core.tally import Tally
from resdec_vllm.decoding import parse_flat
from resdec_vllm.engine.evidence_cache import Orders
from resdec_vllm.engine.hooks import require_fields
from resdec_vllm.engine.media import image_positions, only_picture
from resdec_vllm.engine.scope import is_constrained

if TYPE_CHECKING:
    from vllm.config import VllmConfig
    from vllm.sampling_params import SamplingParams

# The fields of vLLM's InputBatch that make a Schedule, in its order.
_SCHEDULE_FIELDS = (
    "idx_mapping",
    "query_start_loc",
    "positions",
    "input_ids",
    "idx_mapping_np",
    "num_scheduled_tokens",
    "is_prefilling_np",
    "num_computed_tokens_np",
)
# A prime, so that answers of a round length are not always timed at the same token.
_STEPS_PER_TIMING = 13


def _schedule_of(batch: Any) -> Schedule:
    return Schedule(*(getattr(batch, name) for name in _SCHEDULE_FIELDS))


class ResDecProcessor(LogitsProcessor):
    def __init__(self, vllm_config: "VllmConfig", req_states: LogitsProcRequestState) -> None:
        # Worker code, and the API process imports this module too.
        from vllm.v1.worker.gpu.input_batch import InputBatch

        require_fields(InputBatch, (*_SCHEDULE_FIELDS, "logits_indices", "has_prefill"))
        require_fields(LogitsContext, ("expanded_idx_mapping", "pos", "idx_mapping_np"))
        self._config = vllm_config
        self._vocab: int = req_states.vocab_size
        self._table = SlotTable(req_states.max_num_reqs, req_states.device)
        self.decoder: Decoder | None = None
        self._ballast: Tensor | None = None
        self._outputs: Outputs | None = None
        self._tally: Tally | None = None
        self._steps = count()
        # By slot, from a step's start until its forward pass is done.
        self._awaiting_prompt: dict[int, tuple[GroundedParams, bool]] = {}
        self._begins: list[Arrival] = []
        self._keeps: list[tuple[int, int]] = []

    def attach(self, model: Any, hidden_states: Tensor) -> None:
        """Build the decoder, and reserve all the memory that ResDec will use."""
        if self.decoder is None:
            from resdec_vllm.engine.start_up import start_decoder

            self.decoder, self._ballast = start_decoder(
                self._config, self._table, model, hidden_states, self._vocab
            )

    def detach(self) -> None:
        self.decoder = self._ballast = None

    def add_request(self, req_idx: int, sampling_params: "SamplingParams") -> bool:
        # Cannot raise: the front end and the scheduler have both parsed these arguments.
        params = parse_flat(sampling_params.extra_args)
        constrained = is_constrained(sampling_params)
        self._table.admit(req_idx, params if isinstance(params, Params) else None, 0, constrained)
        if isinstance(params, GroundedParams):
            self._awaiting_prompt[req_idx] = params, constrained
        return params is not None

    def add_prompts(
        self, arrivals: Sequence[Any], orders: Orders | None, slots: Mapping[str, int]
    ) -> None:
        """Admit the grounded requests that have one picture. The others get standard decoding."""
        reads, keeps = orders or ({}, {})
        sees = self._config.model_config.supports_multimodal_inputs
        # An encoder-only instance never samples, so the last step's may still be here.
        self._begins = []
        self._keeps = [(slots[name], row) for name, row in keeps.items()]
        for new in arrivals:
            slot = slots[new.req_id]
            params, constrained = self._awaiting_prompt.pop(slot, (None, False))
            if params and sees and (span := only_picture(new.mm_features)):
                self._table.admit(slot, params, new.prompt_len, constrained)
                row = reads.get(new.req_id)
                positions = image_positions(span) if row is None else np.arange(0)
                self._begins.append(Arrival(slot, positions, row, new.prefill_token_ids))

    def gather_evidence(self, hidden_states: Tensor, batch: Any) -> None:
        assert self.decoder is not None
        self._ballast = None
        if (grounder := self.decoder.grounder) is None or not batch.has_prefill:
            return
        for arrival in self._begins:
            grounder.begin(arrival)
        grounder.evidence.gather(hidden_states, _schedule_of(batch))
        for keep in self._keeps:
            grounder.evidence.keep(*keep)
        self._begins, self._keeps = [], []

    def is_wanted_by(self, batch: Any) -> bool:
        return self._table.any_opted_in(batch.idx_mapping_np)

    def record(self, hidden_states: Tensor, logits: Tensor, batch: Any) -> None:
        assert self.decoder is not None
        self._outputs = Outputs(hidden_states, logits, batch.logits_indices)
        timed = next(self._steps) % _STEPS_PER_TIMING == 0
        self._tally = Tally(batch.idx_mapping_np, logits.device, timed)
        self.decoder.record(self._outputs, _schedule_of(batch), self._tally)

    def apply(self, logits: Tensor, ctx: LogitsContext) -> Tensor:
        if self.decoder is not None and self._outputs is not None:
            slots, host_slots = ctx.expanded_idx_mapping, ctx.idx_mapping_np
            self.decoder.guide(logits, slots, ctx.pos, host_slots, self._outputs, self._tally)
        return logits

    def end_step(self) -> None:
        # vLLM counts on these being free during the next forward pass.
        self._outputs = None

    def take_tally(self) -> Tally | None:
        """The last step's, if any of its requests had opted in."""
        tally, self._tally = self._tally, None
        return tally

"""What the checks of one request's answers share, and what the request must allow."""

import json
import time
from typing import Any

from resdec_vllm.engine.verify.capture import Captured
from resdec_vllm.engine.verify.prompts import Prompts, why_no_probes
from resdec_vllm.engine.verify.reader import Reader
from resdec_vllm.serving.decoding import DecodingError
from resdec_vllm.serving.metrics import metrics
from resdec_vllm.serving.settings import current_settings
from resdec_vllm.serving.verify import FIELD
from resdec_vllm.verification.asking import Asker
from resdec_vllm.verification.calibration import Calibration
from resdec_vllm.verification.check import Check
from resdec_vllm.verification.options import Options
from resdec_vllm.verification.results import Verification, Verified

# Each of these describes the answer as it was generated, or adds text that is not the answer.
_NOT_WITH_DROP = (
    "logprobs",
    "logprob_token_ids",
    "return_token_ids",
    "continue_final_message",
    "echo",
)
_GRAMMARS = "regex", "choice", "grammar", "structural_tag"


def require_probes(config: Any) -> None:
    if why := why_no_probes(config):
        raise DecodingError(FIELD, f"is not available on this server: {why}", "unavailable")


def obstacle_to_drop(request: Any) -> str | None:
    """The field of a chat request that a shortened answer would no longer agree with."""
    constraint = request.extract_structured_outputs()
    fields = (name for name in _NOT_WITH_DROP if getattr(request, name))
    grammars = (f"a {name}" for name in _GRAMMARS if getattr(constraint, name, None) is not None)
    return next(fields, None) or next(grammars, None)


def calibration_of(config: Any, adapter: Any = None) -> Calibration:
    model = config.model_config
    # An adapter answers differently, so the scale of its base model is not its own.
    names = [adapter.lora_name] if adapter else [model.model, model.served_model_name]
    return Calibration.of(names, current_settings().calibration)


def _schema_of(request: Any) -> dict[str, Any] | None:
    schema = getattr(request.extract_structured_outputs(), "json", None)
    return json.loads(schema) if isinstance(schema, str) else schema


class Verifier:
    def __init__(
        self, handler: Any, request: Any, raw_request: Any, captured: Captured, options: Options
    ) -> None:
        """`handler` is vLLM's `OpenAIServingChat`, which has accepted the request."""
        engine = handler.engine_client
        adapter = handler._maybe_get_adapters(request, supports_default_mm_loras=True)
        self._prompts = Prompts(handler.renderer, captured.prompt, request.chat_template)
        reader = Reader(
            engine,
            self._prompts,
            captured,
            lora_request=adapter,
            priority=handler._get_priority(request, raw_request),
            data_parallel_rank=handler._get_data_parallel_rank(raw_request),
        )
        self.asker, self.counted_as = Asker(reader.read), str(options.action)
        self._options, self._schema = options, _schema_of(request)
        self._calibration = calibration_of(engine.vllm_config, adapter)
        self._parses_thoughts = handler._include_reasoning_tokens_details

    @property
    def has_picture(self) -> bool:
        return self._prompts.has_picture

    def new_check(self, in_thought: bool | None = None) -> Check:
        if in_thought is None:
            in_thought = not self._parses_thoughts and self._prompts.opens_thought
        return Check(
            self._options,
            self._calibration,
            has_picture=self.has_picture,
            schema=self._schema,
            in_thought=in_thought,
        )

    async def verify(self, answer: str, in_thought: bool | None = None) -> Verified:
        start = time.monotonic()
        verified = await self.asker.verify(self.new_check(in_thought), answer)
        self.count(verified.verification, time.monotonic() - start)
        return verified

    def count(self, result: Verification, seconds: float) -> None:
        metrics().verify.count(self.counted_as, result, seconds)

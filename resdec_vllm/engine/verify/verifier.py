"""What the checks of one request's answers share, and what the request must allow."""

import json
import time
from typing import Any

from resdec_vllm.engine.log import logger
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
from resdec_vllm.verification.results import Reason, Verification, Verified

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
        self._options, self.counted_as = options, str(options.action)
        self._calibration = Calibration(source="default")
        self._schema: dict[str, Any] | None = None
        self._in_thought = False
        self.asker = Asker(lambda probe: self._reader.read(probe))
        self.obstacle: Reason | None
        try:
            self.obstacle = self._prepare(handler, request, raw_request, captured)
        except Exception:  # The answer is made by now, and must not be lost.
            logger.exception("An answer's check could not begin.")
            self.obstacle = "failed"

    def _prepare(
        self, handler: Any, request: Any, raw_request: Any, captured: Captured
    ) -> Reason | None:
        adapter = handler._maybe_get_adapters(request, supports_default_mm_loras=True)
        self._calibration = calibration_of(handler.engine_client.vllm_config, adapter)
        prompts = Prompts(handler.renderer, captured.prompt, request.chat_template)
        if not prompts.has_picture:
            return "no_image"
        self._schema = _schema_of(request)
        has_reasoning_parser = handler._include_reasoning_tokens_details
        self._in_thought = not has_reasoning_parser and prompts.opens_thought
        self._reader: Reader = Reader(
            handler.engine_client,
            prompts,
            captured,
            lora_request=adapter,
            priority=handler._get_priority(request, raw_request),
            data_parallel_rank=handler._get_data_parallel_rank(raw_request),
        )
        return None

    def new_check(self, in_thought: bool | None = None) -> Check:
        return Check(
            self._options,
            self._calibration,
            obstacle=self.obstacle,
            schema=self._schema,
            in_thought=self._in_thought if in_thought is None else in_thought,
        )

    async def verify(self, answer: str, in_thought: bool | None = None) -> Verified:
        start = time.monotonic()
        verified = await self.asker.verify(self.new_check(in_thought), answer)
        self.count(verified.verification, time.monotonic() - start)
        return verified

    def count(self, result: Verification, seconds: float) -> None:
        metrics().verify.count(self.counted_as, result, seconds)

"""`POST /v1/verify`: check an answer that the client brings."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, ValidationError, WithJsonSchema

from resdec_vllm.engine.verify.capture import capturing
from resdec_vllm.engine.verify.verifier import Verifier, require_probes
from resdec_vllm.serving.decoding import DecodingError
from resdec_vllm.serving.schema import verify_schema
from resdec_vllm.serving.verify import FIELD, options_for_answer, split_answer
from resdec_vllm.verification.results import Verified
from resdec_vllm.verification.thoughts import begins_in_thought

PATH = "/v1/verify"


class VerifyRequest(BaseModel):
    """It also takes a chat request's `response_format`, `cache_salt` and settings for media."""

    model_config = ConfigDict(extra="allow")

    model: str | None = None
    messages: list[dict[str, Any]]
    verify: Annotated[Any, WithJsonSchema(verify_schema())] = None


def _as_chat(body: VerifyRequest, messages: list[Any]) -> Any:
    """The request that would have got the answer."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    fields = body.model_dump(exclude={"messages", FIELD})
    if fields.get("stream"):
        raise DecodingError("stream", f"is not supported on {PATH}", "unsupported")
    fixed = {"messages": messages, "max_completion_tokens": 1, "decoding": "standard"}
    try:
        return ChatCompletionRequest.model_validate(fields | fixed)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = str(error["loc"][0]) if error["loc"] else "the request"
        raise DecodingError(field, f"is not valid: {error['msg']}") from None


async def verify_answer(request: VerifyRequest, raw_request: Request) -> Any:
    """Check the assistant's answer that ends `messages` against their pictures."""
    handler = getattr(raw_request.app.state, "openai_serving_chat", None)
    if handler is None:
        raise DecodingError(FIELD, "is not available on a server with no chat", "unavailable")
    require_probes(handler.engine_client.vllm_config)
    options = options_for_answer(request.verify)
    messages, answer = split_answer(request.messages)
    chat = _as_chat(request, messages)
    with capturing(will_be_sent=False) as captured:
        rendered = await handler.render_chat_request(chat)
    if hasattr(rendered, "error"):
        return JSONResponse(rendered.model_dump(), rendered.error.code)
    verifier = Verifier(handler, chat, raw_request, captured, options)
    with verifier.asker:
        return await verifier.verify(answer, in_thought=begins_in_thought(answer))


def router() -> APIRouter:
    from vllm.entrypoints.serve.utils import api_utils

    routes = APIRouter()
    routes.add_api_route(
        PATH,
        api_utils.with_cancellation(api_utils.load_aware_call(verify_answer)),
        methods=["POST"],
        dependencies=[Depends(api_utils.validate_json_request)],
        responses={200: {"model": Verified}},
    )
    return routes

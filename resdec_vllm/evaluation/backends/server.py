"""Answers from a vLLM server with the plugin, through the `openai` client."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import openai

from resdec_vllm.evaluation.backends import probes
from resdec_vllm.evaluation.backends.base import Deliver, Identity, Job
from resdec_vllm.evaluation.backends.connection import Connection, cause_of
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.items import Answer, seed_of
from resdec_vllm.evaluation.variants import STANDARD, Sampler, Variant
from resdec_vllm.serving.decoding import FIELD
from resdec_vllm.verification.options import Options
from resdec_vllm.verification.results import Verified

RETRY_SECONDS = (0.5, 2.0, 8.0)
_PASSING = (openai.APIConnectionError, openai.InternalServerError, openai.RateLimitError)
_FATAL = (openai.AuthenticationError, openai.PermissionDeniedError, openai.NotFoundError)
# The last three come from a reply that is not what the API describes.
_NO_USE = (openai.APIError, AttributeError, TypeError, ValueError)
_LIKELIEST_TOKENS = 10
Result = TypeVar("Result")


class ServerBackend:
    def __init__(self, connection: Connection, model: str | None, concurrency: int) -> None:
        self._connection, self._concurrency = connection, concurrency
        self._outages = self._outages_checked = 0
        self._accepted: set[Variant] = set()
        self._path: str | None = None
        self.model = model or self._only_model()

    def prepare(self, variants: Sequence[Variant]) -> None:
        async def check(client: openai.AsyncOpenAI) -> None:
            if not self._accepted:
                await self._require_the_same_server(client)
            for variant in untried:
                await probes.sample(client, self.model, variant.decoding)
                self._accepted.add(variant)

        try:
            if untried := [variant for variant in variants if variant not in self._accepted]:
                self._with_client(check)
        except openai.APIError as error:
            raise EvaluationError(f"The server failed a test request: {cause_of(error)}") from None

    def identify(self, jobs: Sequence[Job]) -> Identity:
        async def likeliest(client: openai.AsyncOpenAI) -> dict[str, dict[str, float]]:
            found, wanted = {}, {"logprobs": True, "top_logprobs": _LIKELIEST_TOKENS}
            for job in jobs:
                with suppress(*_NO_USE, IndexError):  # a server need not give logprobs
                    reply = await self._complete(client, job, STANDARD, Sampler(1), **wanted)
                    tokens = reply.choices[0].logprobs.content[0].top_logprobs
                    # Of tokens that are spelled alike, the likeliest is kept.
                    found[job.item.id] = {each.token: each.logprob for each in reversed(tokens)}
            return {key: tokens for key, tokens in found.items() if tokens}

        return Identity(path=self._path, first_tokens=self._with_client(likeliest))

    def answer(self, jobs: Iterator[Job], sampler: Sampler, deliver: Deliver) -> None:
        requests = ((job, variant) for job in jobs for variant in job.variants)
        checking = asyncio.Lock()

        async def work(client: openai.AsyncOpenAI) -> None:
            for job, variant in requests:
                deliver(job, variant, await self._ask(client, checking, job, variant, sampler))

        async def work_together(client: openai.AsyncOpenAI) -> None:
            async with asyncio.TaskGroup() as group:
                for _ in range(self._concurrency):
                    group.create_task(work(client))

        try:
            self._with_client(work_together)
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def verify(self, job: Job, answer: str, options: Options) -> Verified:
        messages = [*_chat_of(job), {"role": "assistant", "content": answer}]
        body = {"model": self.model, "messages": messages, "verify": vars(options)}
        try:
            reply = self._with_client(lambda c: c.post("/verify", body=body, cast_to=object))
            return Verified.model_validate(reply)
        except _NO_USE as error:
            raise EvaluationError(f"The server's /v1/verify failed: {cause_of(error)}") from None

    def _with_client(self, work: Callable[[openai.AsyncOpenAI], Awaitable[Result]]) -> Result:
        async def connected() -> Result:
            async with self._connection.client() as client:
                return await work(client)

        return asyncio.run(connected())

    async def _ask(
        self,
        client: openai.AsyncOpenAI,
        checking: asyncio.Lock,
        job: Job,
        variant: Variant,
        sampler: Sampler,
    ) -> Answer | str:
        waits = iter(RETRY_SECONDS)
        while True:
            server_is_up = False
            try:
                async with checking:
                    if (outages := self._outages) != self._outages_checked:
                        await self._require_the_same_server(client)
                        self._outages_checked = outages
                server_is_up = True
                return _answer_in(await self._complete(client, job, variant, sampler))
            except _PASSING as error:
                self._outages += 1
                if (seconds := next(waits, None)) is not None:
                    await asyncio.sleep(seconds)
                elif server_is_up:
                    return f"request failed: {cause_of(error)}"
                else:
                    raise EvaluationError(f"The server is gone: {cause_of(error)}") from None
            except openai.APIError as error:
                if isinstance(error, _FATAL) or not server_is_up:
                    raise EvaluationError(f"The server refused: {cause_of(error)}") from None
                return f"request failed: {cause_of(error)}"

    async def _complete(
        self, client: openai.AsyncOpenAI, job: Job, variant: Variant, sampler: Sampler, **more: Any
    ) -> Any:
        return await client.chat.completions.create(
            model=self.model,
            messages=_chat_of(job),
            max_tokens=sampler.max_tokens,
            temperature=sampler.temperature,
            top_p=sampler.top_p,
            seed=seed_of(sampler.seed, job.item.id),
            # Whatever is left out would come from the server's or the model's defaults.
            extra_body={
                FIELD: variant.decoding,
                "verify": "off",
                "min_p": variant.min_p,
                "top_k": sampler.top_k,
                "repetition_penalty": 1.0,
            },
            **more,
        )

    async def _require_the_same_server(self, client: openai.AsyncOpenAI) -> None:
        await probes.require_the_plugin(client, self.model)
        path = None
        with suppress(*_NO_USE):  # a router need not list its models
            path = (await _paths_of_models(client)).get(self.model)
        if path and self._path and path != self._path:
            raise EvaluationError(f"The server came back with {path} in place of {self._path}.")
        self._path = self._path or path

    def _only_model(self) -> str:
        try:
            names = list(self._with_client(_paths_of_models))
        except _NO_USE as error:
            raise EvaluationError(f"Cannot list the server's models: {cause_of(error)}") from None
        if len(names) != 1:
            raise EvaluationError(f"Choose one of the server's models with --model: {names}")
        return names[0]


def _chat_of(job: Job) -> list[Any]:
    image = [{"type": "image_url", "image_url": {"url": job.picture.url}}] if job.picture else []
    return [{"role": "user", "content": [*image, {"type": "text", "text": job.item.question}]}]


async def _paths_of_models(client: openai.AsyncOpenAI) -> dict[str, str | None]:
    """By each served name, the folder or hub name that vLLM loaded it from."""
    cards = (await client.models.list()).data
    return {card.id: (getattr(card, "root", None) or "").rstrip("/") or None for card in cards}


def _answer_in(reply: Any) -> Answer | str:
    if not getattr(reply, "choices", None):
        return "request failed: the reply has no answer"
    choice = reply.choices[0]
    if choice.finish_reason not in ("stop", "length"):
        return f"request failed: it ended with {choice.finish_reason}"
    return Answer((choice.message.content or "").strip(), choice.finish_reason == "length")

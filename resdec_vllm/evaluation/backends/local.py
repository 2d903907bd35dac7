"""Answers from transformers, in batches, in this process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import groupby, islice
from typing import Any

import torch
import transformers
from torch import Tensor

from resdec_vllm.core.params import MAX_WINDOW
from resdec_vllm.evaluation.backends.base import Deliver, Identity, Job
from resdec_vllm.evaluation.backends.checkpoint import Checkpoint
from resdec_vllm.evaluation.backends.sharing import FirstCall, ImageFeatures
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.items import seed_of
from resdec_vllm.evaluation.methods import Method, Model, Sampler
from resdec_vllm.generation.grounded import GroundedGuide
from resdec_vllm.generation.guide import Guide, columns_needed
from resdec_vllm.generation.scope import Scope
from resdec_vllm.generation.sight import Sight, body_of, image_mask

# What transformers raises for a prompt that it cannot take, or a full memory.
MODEL_ERRORS = (RuntimeError, ValueError, IndexError, TypeError)


def failure_of(error: Exception) -> str:
    return f"the model failed: {type(error).__name__}: {str(error)[:300]}"


class LocalBackend:
    def __init__(self, model: Model, batch_size: int) -> None:
        self._settings, self._batch_size = model, batch_size
        self.sight: Sight | None = None  # of the newest batch, if a method was grounded in it

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._settings)

    @cached_property
    def _features(self) -> ImageFeatures | None:
        model = self.checkpoint.model
        return ImageFeatures(model) if ImageFeatures.suit(model) else None

    def prepare(self, methods: Sequence[Method]) -> None:
        model = self.checkpoint.model
        try:
            if any(method.grounded for method in methods):
                body_of(model)
        except ValueError as error:
            raise EvaluationError(str(error)) from None

    def identify(self, jobs: Sequence[Job]) -> Identity:
        return Identity(weights=self.checkpoint.digest())

    def answer(self, jobs: Iterator[Job], sampler: Sampler, deliver: Deliver) -> None:
        while batch := list(islice(jobs, self._batch_size)):
            # Not every processor takes a batch in which only some prompts have an image.
            batch.sort(key=lambda job: job.picture is None)
            for _, alike in groupby(batch, key=lambda job: job.picture is None):
                self._answer_or_isolate(list(alike), sampler, deliver)

    def _answer_or_isolate(self, jobs: list[Job], sampler: Sampler, deliver: Deliver) -> None:
        """A batch that fails is halved, so that one bad item or a full memory costs no other."""
        methods = list(dict.fromkeys(method for job in jobs for method in job.methods))
        done = []
        try:
            for method, rows in zip(methods, self.tokens(jobs, methods, sampler), strict=True):
                for job, tokens in zip(jobs, rows, strict=True):
                    if method in job.methods:
                        deliver(job, method, self.checkpoint.answer_of(tokens))
                done.append(method)
            return
        except MODEL_ERRORS as error:
            failure = failure_of(error)
        jobs = [job._replace(methods=[m for m in job.methods if m not in done]) for job in jobs]
        if len(jobs) == 1:
            for method in jobs[0].methods:
                deliver(jobs[0], method, failure)
        else:
            for half in jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]:
                self._answer_or_isolate(half, sampler, deliver)

    @torch.no_grad()
    def tokens(
        self,
        jobs: Sequence[Job],
        methods: Sequence[Method],
        sampler: Sampler,
        observe: Callable[[Any], None] | None = None,
    ) -> Iterator[list[list[int]]]:
        """For each method, each job's new tokens. The prompts are computed once for all."""
        model, inputs = self.checkpoint.model, self._inputs(jobs)
        kept = columns_needed(inputs["attention_mask"], MAX_WINDOW + 1)
        shared = [FirstCall(self.checkpoint.decoder, "forward", logits_to_keep=kept)]
        if self._features is None and hasattr(model, "get_image_features"):
            shared.append(FirstCall(model, "get_image_features"))
        images = image_mask(model, inputs) if any(each.grounded for each in methods) else None
        self.sight = None if images is None else Sight(model, images)
        tokenizer = self.checkpoint.processor.tokenizer
        for number, method in enumerate(methods, 1):
            with ExitStack() as stack:
                if self.sight and number == 1:
                    stack.enter_context(self.sight.watching())
                for call in shared:
                    stack.enter_context(call.replayed(again=number < len(methods)))
                processors = _sampling(jobs, method, sampler, model.device)
                if method.grounded and self.sight:
                    scope = Scope(method.grounded, tokenizer)
                    processors.insert(0, GroundedGuide(method.grounded, scope, self.sight, observe))
                if method.resdec:
                    scope = Scope(method.resdec, tokenizer)
                    processors.insert(0, guide := Guide(method.resdec, scope, observe=observe))
                    stack.enter_context(guide.watching(model))
                output = model.generate(
                    **inputs,
                    logits_processor=transformers.LogitsProcessorList(processors),
                    max_new_tokens=sampler.max_tokens,
                )
            yield self.checkpoint.new_tokens(inputs, output)

    def _inputs(self, jobs: Sequence[Job]) -> dict[str, Any]:
        process, features = self.checkpoint.inputs, self._features
        if features is None or jobs[0].picture is None:
            return process(jobs)
        each = [features.of(j.picture.digest, partial(process, [j])) for j in jobs if j.picture]
        return features.in_place_of_pixels(process(jobs), each)


def _sampling(
    jobs: Sequence[Job], method: Method, sampler: Sampler, device: torch.device
) -> list[Any]:
    """In vLLM's order. Each row draws from a stream of its own, whatever its batch mates."""
    if not sampler.temperature:
        return []
    processors = [transformers.TemperatureLogitsWarper(sampler.temperature)]
    if method.min_p:
        processors.append(transformers.MinPLogitsWarper(method.min_p))
    if sampler.top_k:
        processors.append(transformers.TopKLogitsWarper(sampler.top_k))
    if sampler.top_p < 1:
        processors.append(transformers.TopPLogitsWarper(sampler.top_p))
    seeds = [seed_of(sampler.seed, job.item.id) for job in jobs]
    streams = [torch.Generator(device).manual_seed(seed) for seed in seeds]

    def draw(_input_ids: Tensor, scores: Tensor) -> Tensor:
        """Greedy search then picks the token that was drawn."""
        rows = zip(scores.softmax(dim=1), streams, strict=True)
        drawn = torch.stack([p.multinomial(1, generator=stream) for p, stream in rows])
        return torch.zeros_like(scores).scatter_(1, drawn, 1.0)

    return [*processors, draw]

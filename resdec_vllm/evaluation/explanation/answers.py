"""One question answered with and without a method."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from resdec_vllm.core.params import AnyParams
from resdec_vllm.evaluation.backends.base import Job
from resdec_vllm.evaluation.backends.local import MODEL_ERRORS, LocalBackend, failure_of
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.explanation import grounded, resdec
from resdec_vllm.evaluation.explanation.layout import layout_of
from resdec_vllm.evaluation.images import ImageError, Picture
from resdec_vllm.evaluation.items import Item
from resdec_vllm.evaluation.methods import STANDARD, Method, Model, Sampler


@dataclass(frozen=True)
class Explanation:
    model: str
    method: Method
    picture: Picture
    question: str
    standard: str
    guided: str
    pieces: list[str]  # the method's answer, token by token
    changes: Mapping[int, resdec.Change | grounded.Change]


def explain(
    model: Model, image: Path, question: str, params: AnyParams, max_tokens: int
) -> Explanation:
    try:
        picture = Picture.read(image.name, image.parent)
        picture.decode()
    except ImageError as error:
        raise EvaluationError(f"{image}: {error}") from None
    backend, methods = LocalBackend(model, batch_size=1), [STANDARD, Method.of(params)]
    jobs = [Job(Item("", question, (), image.name, ""), picture, methods)]
    steps: list[Any] = []
    try:
        [standard], [guided] = backend.tokens(jobs, methods, Sampler(max_tokens), steps.append)
    except MODEL_ERRORS as error:
        raise EvaluationError(failure_of(error)) from None
    checkpoint = backend.checkpoint
    prompt, decode = checkpoint.prompt_of(jobs[0]), checkpoint.processor.decode

    def name(token: int) -> str:
        return json.dumps(decode([token]), ensure_ascii=False)

    changed = {
        at: (step, token)
        for at, (step, token) in enumerate(zip(steps, guided, strict=False))
        if token != step.ids[0, 0]
    }
    changes: Mapping[int, resdec.Change | grounded.Change]
    if sight := backend.sight:
        layout = layout_of(checkpoint, jobs[0])
        changes = grounded.changes_of(changed, sight, layout, name)
    else:
        changes = {
            at: resdec.change_of(step, token, prompt + guided[:at], name)
            for at, (step, token) in changed.items()
        }
    return Explanation(
        model.name,
        methods[1],
        picture,
        question,
        checkpoint.answer_of(standard).text,
        checkpoint.answer_of(guided).text,
        _pieces(decode, guided),
        changes,
    )


def _pieces(decode: Callable[[list[int]], str], tokens: list[int]) -> list[str]:
    """A token alone may lack its space, or be part of a character."""
    texts = [decode(tokens[:end]).rstrip("\ufffd") for end in range(len(tokens) + 1)]
    return [text[len(shorter) :] for shorter, text in pairwise(texts)]

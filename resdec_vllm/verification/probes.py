"""The one thing that a check asks of a model: the likeliest next tokens after a prompt."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from resdec_vllm.verification.results import Reason

# vLLM's default for --max-logprobs. Every engine gives this many, so that all agree.
TOP = 20


class Probe(NamedTuple):
    # A "question" is a new chat of the pictures and `text`. An "answer" is the request's own
    # prompt, followed by `text` as the start of the answer.
    kind: Literal["question", "answer"]
    text: str


class Reading(NamedTuple):
    """The likeliest next tokens. `logits` may be log probabilities."""

    tokens: Sequence[str]
    logits: Sequence[float]
    prompt_tokens: int
    cached_tokens: int


# A probe that cannot be read gives the reason.
Outcome = Reading | Reason

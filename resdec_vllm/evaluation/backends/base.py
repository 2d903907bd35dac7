"""What a run needs of a backend."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from resdec_vllm.evaluation.images import Picture
from resdec_vllm.evaluation.items import Answer, Item
from resdec_vllm.evaluation.variants import Sampler, Variant
from resdec_vllm.verification.options import Options
from resdec_vllm.verification.results import Verified


class Job(NamedTuple):
    item: Item
    picture: Picture | None
    variants: list[Variant]


@dataclass(frozen=True)
class Identity:
    """What a backend can tell of its model, beyond the name."""

    path: str | None = None  # that a server loaded it from
    weights: str | None = None  # their digest
    # By item: the log-probabilities of its answer's likeliest first tokens.
    first_tokens: dict[str, dict[str, float]] = field(default_factory=dict)


# Takes an answer, or the reason why there is none.
Deliver = Callable[[Job, Variant, Answer | str], None]


class Backend(Protocol):
    def prepare(self, variants: Sequence[Variant]) -> None:
        """Get ready, and raise `EvaluationError` unless each of `variants` would be applied."""

    def identify(self, jobs: Sequence[Job]) -> Identity:
        """Comes after `prepare`. It may put the questions of `jobs` to the model."""

    def answer(self, jobs: Iterator[Job], sampler: Sampler, deliver: Deliver) -> None:
        """Deliver each job's result under each of its variants, as soon as it is known."""

    def verify(self, job: Job, answer: str, options: Options) -> Verified:
        """Check an answer to the job's question, or raise `EvaluationError`."""

"""A model's scale for `verify`, from its own descriptions of unlabelled pictures."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from resdec_vllm.evaluation.backends.base import Backend, Job
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.images import ImageError, Picture
from resdec_vllm.evaluation.items import Answer, Item, seed_of
from resdec_vllm.evaluation.variants import STANDARD, Sampler, Variant
from resdec_vllm.verification.calibration import Scale
from resdec_vllm.verification.options import Options
from resdec_vllm.verification.results import Verification

SHIPPED_PICTURES = Path(__file__).with_name("pictures")
# The shipped scales were measured on such answers.
PROMPT, SAMPLER = "Please describe this image in detail.", Sampler(max_tokens=128)
WITH_SIGNALS = Options(signals=True)


def jobs_in(folder: Path, limit: int, say: Callable[[str], None]) -> list[Job]:
    """Up to `limit` pictures, drawn from the whole folder and the same every time."""

    def readable() -> Iterator[Job]:
        names = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]
        for name in sorted(names, key=seed_of):
            try:
                picture = Picture.read(name, folder).checked()
            except ImageError as error:
                if folder != SHIPPED_PICTURES:
                    say(f"Skipped {name}: {error}")
            else:
                yield Job(Item(name, PROMPT, (), name, name), picture, [STANDARD])

    if jobs := [job for _, job in zip(range(limit), readable(), strict=False)]:
        return jobs
    raise EvaluationError(f"{folder} has no pictures.")


def first_mentions(result: Verification) -> list[dict[str, float]]:
    """A repeated mention has the signals of the first."""
    distinct = {tuple(claim.signals.items()) for claim in result.claims if claim.signals}
    return [dict(signals) for signals in sorted(distinct)]


def calibrate(
    backend: Backend, model: str, jobs: Sequence[Job], say: Callable[[str], None]
) -> Scale:
    answers: list[tuple[Job, str]] = []

    def deliver(job: Job, _: Variant, answer: Answer | str) -> None:
        if isinstance(answer, str):
            raise EvaluationError(f"No description of {job.item.id}: {answer}")
        answers.append((job, answer.text))
        say(f"Described {len(answers)} of {len(jobs)} pictures.")

    backend.answer(iter(jobs), SAMPLER, deliver)
    claims, problems = [], set()
    for done, (job, answer) in enumerate(answers, 1):
        result = backend.verify(job, answer, WITH_SIGNALS).verification
        claims += first_mentions(result)
        problems.add(result.message or "")
        say(f"Checked {done} of {len(jobs)} descriptions.")
    try:
        return Scale.of(model, claims)
    except ValueError as error:
        raise EvaluationError(" ".join([str(error), *sorted(problems)]).strip()) from None

"""Getting the answers that a run still lacks."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from resdec_vllm.evaluation.backends.base import Backend, Job
from resdec_vllm.evaluation.errors import EvaluationError, quoted
from resdec_vllm.evaluation.images import ImageError, Picture
from resdec_vllm.evaluation.items import Answer, Item
from resdec_vllm.evaluation.run import Run
from resdec_vllm.evaluation.variants import Variant

# Without a terminal there is no bar, and a log gets this many lines.
_LOG_LINES = 20
# A run with no answer yet stops when this many images, the first that it asks about, have failed.
# Later ones do not count: among many requests at once, failures come back before answers.
_HOPELESS = 10


def require_an_image(items: Sequence[Item], folder: Path) -> None:
    """With none to be read, the folder is surely the wrong one."""
    problems = []
    for name in dict.fromkeys(item.image for item in items if item.image):
        try:
            Picture.read(name, folder).decode()
        except ImageError as error:
            problems.append(str(error))
        else:
            return
    if problems:
        raise EvaluationError(f"No image can be read; check --images. The first: {problems[0]}")


def require_the_same_images(run: Run) -> None:
    """A folder of other images under the same names would mix two data sets."""
    seen = {(i.image, run.image_digests[i.id]) for i in run.items if i.id in run.image_digests}
    for name, digest in seen:
        try:
            changed = name is not None and Picture.read(name, run.images).digest != digest
        except ImageError:
            continue
        if changed:
            raise EvaluationError(
                f"The image {quoted(name or '')} is not the one that the answers in {run.folder} "
                "are about. Choose another --out."
            )


def ask(
    run: Run, backend: Backend, items: Sequence[Item], variants: Sequence[Variant], stage: str
) -> None:
    answers = {variant: run.answers(variant) for variant in variants}
    lacking = {item.id: [m for m in variants if item.id not in answers[m]] for item in items}
    total, left = len(items) * len(variants), sum(map(len, lacking.values()))
    if not left:
        return
    backend.prepare(variants)
    first_images: set[str] = set()
    failed_images: set[str] = set()
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        bar = progress.add_task(stage, total=total, completed=total - left)

        def deliver(job: Job, variant: Variant, result: Answer | str) -> None:
            nonlocal left
            run.add(job.item, variant, result, job.picture.digest if job.picture else None)
            if job.item.cluster in first_images and not run.has_answers:
                failed_images.add(job.item.cluster)
                if len(failed_images) >= _HOPELESS:
                    raise EvaluationError(f"Nothing is being answered: {result}")
            progress.advance(bar)
            left -= 1
            if progress.disable and left % -(-total // _LOG_LINES) == 0:
                console.print(f"{stage}: {total - left}/{total}")

        @lru_cache(maxsize=1)
        def picture_of(name: str) -> Picture:
            return Picture.read(name, run.images).checked()

        def jobs() -> Iterator[Job]:
            for item in _image_by_image([item for item in items if lacking[item.id]]):
                job = Job(item, None, lacking[item.id])
                try:
                    job = job._replace(picture=picture_of(item.image)) if item.image else job
                except ImageError as error:
                    for variant in job.variants:
                        deliver(job, variant, str(error))
                else:
                    if job.picture and len(first_images) < _HOPELESS:
                        first_images.add(item.cluster)
                    yield job

        backend.answer(jobs(), run.settings.sampler, deliver)


def _image_by_image(items: list[Item]) -> list[Item]:
    """An image's questions follow one another, so that its features are still cached."""
    order = {name: at for at, name in enumerate(dict.fromkeys(item.image for item in items))}
    return sorted(items, key=lambda item: order[item.image])

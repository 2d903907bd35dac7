"""A run's folder: its settings, its items, and every answer as it comes.

docs/evaluation.md gives the format.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from resdec_vllm.evaluation.backends.base import Identity
from resdec_vllm.evaluation.benchmarks.catalogue import BENCHMARKS
from resdec_vllm.evaluation.errors import EvaluationError, quoted
from resdec_vllm.evaluation.formats import FORMAT, migrated, outdated
from resdec_vllm.evaluation.items import Answer, Item
from resdec_vllm.evaluation.variants import Model, Sampler, Search, Variant, grid, with_baselines

_MANIFEST, _ITEMS, _ANSWERS, _LOCK = "run.json", "items.jsonl", "answers.jsonl", ".lock"
Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Settings:
    """All that decides the answers and their scores, but for the items."""

    benchmark: str
    model: Model
    sampler: Sampler
    variants: tuple[Variant, ...] = ()
    search: Search | None = None
    word_list: tuple[tuple[str, ...], ...] = ()

    def all_variants(self) -> Sequence[Variant]:
        """Those that the run may have answers of."""
        if self.search is None:
            return self.variants
        return with_baselines(grid(self.search, self.search.defaults), self.sampler)


@dataclass(frozen=True)
class _Manifest:
    format: int
    settings: Settings
    images: str  # where they were last; a run may be resumed with the same images elsewhere
    identity: Identity = field(default_factory=Identity)


@dataclass(frozen=True)
class _Line:
    item: str
    method: str
    answer: Answer | None = None
    image_digest: str | None = None
    failure: str | None = None


class Run:
    def __init__(self, folder: Path) -> None:
        """Reads the folder. To add answers, use `resume`."""
        self.folder = folder
        manifest = _read_manifest(folder / _MANIFEST)
        self.settings, self.images = manifest.settings, Path(manifest.images)
        self.format, self.identity = manifest.format, manifest.identity
        self.items = list(_read_lines(folder / _ITEMS, Item))
        self.image_digests: dict[str, str] = {}  # by item, as the model saw them
        self._answers: dict[str, dict[str, Answer]] = {}
        self._failures: dict[str, dict[str, str]] = {}
        for line in _read_lines(folder / _ANSWERS, _Line):
            self._note(line)

    def answers(self, variant: Variant) -> dict[str, Answer]:
        return self._answers.setdefault(variant.name, {})

    @property
    def has_answers(self) -> bool:
        return any(self._answers.values())

    @property
    def answer_count(self) -> int:
        return sum(map(len, self._answers.values()))

    def asked(self, variant: Variant) -> set[str]:
        """The ids of the items, whether or not an answer came."""
        return self.answers(variant).keys() | self._failures.get(variant.name, {}).keys()

    def failure(self, item: Item, variant: Variant) -> str:
        """Why there is no answer."""
        return self._failures.get(variant.name, {}).get(item.id, "not asked yet")

    def add(self, item: Item, variant: Variant, result: Answer | str, digest: str | None) -> None:
        """Keep an answer, or the reason why there is none."""
        if isinstance(result, Answer):
            line = _Line(item.id, variant.name, result, digest)
        else:
            line = _Line(item.id, variant.name, failure=result)
        with (self.folder / _ANSWERS).open("a", encoding="ascii") as file:
            file.write(_line_of(line))
        self._note(line)

    def _note(self, line: _Line) -> None:
        if line.answer is None:
            self._failures.setdefault(line.method, {})[line.item] = line.failure or ""
            return
        self._answers.setdefault(line.method, {}).setdefault(line.item, line.answer)
        if line.image_digest:
            self.image_digests[line.item] = line.image_digest


def holds_a_run(folder: Path) -> bool:
    return (folder / _MANIFEST).exists()


@contextmanager
def resume(folder: Path, settings: Settings, items: Sequence[Item], images: Path) -> Iterator[Run]:
    """The run in `folder`, begun afresh if it has no answer. No other process can write to it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not holds_a_run(folder) and not (folder / _LOCK).exists() and any(folder.iterdir()):
        raise EvaluationError(f"{folder} is not empty and holds no run. Choose another --out.")
    with _locked(folder):
        log = folder / _ANSWERS
        run = Run(folder) if holds_a_run(folder) else None
        if run is None and log.exists() and log.stat().st_size:
            raise EvaluationError(f"{folder} has answers but no {_MANIFEST}.")
        if run is None or not run.has_answers:
            log.write_bytes(b"")
            _write_outline(folder, items, settings, images, Identity())
            run = Run(folder)
        _require_todays_methods(run)
        _require_the_same(run, settings, items)
        # A kill can cut the last line short. That answer is asked for again.
        os.truncate(log, log.read_bytes().rfind(b"\n") + 1)
        run.images, run.items = images, list(items)
        yield run


def remember(run: Run) -> None:
    """Stores what a resumed run may change, such as where its images are."""
    _write_outline(run.folder, run.items, run.settings, run.images, run.identity)


def write_whole(path: Path, text: str) -> None:
    """A kill leaves the old file or the new one."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with draft.open("w", encoding="utf-8", errors="replace") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise EvaluationError(f"Another resdec is writing to {folder}.") from None
    try:
        yield
    finally:
        lock.release()


def _require_todays_methods(run: Run) -> None:
    """Asking a few answers again would not show this, as many open alike under either rule."""
    used = {
        each.method.name
        for each in run.settings.all_variants()
        if each.method and run.answers(each)
    }
    for name in sorted(used & outdated(run.format)):
        raise EvaluationError(
            f"{run.folder} has answers by an earlier rule of `{name}`, which new ones cannot "
            "join. Choose another --out. `resdec report` still shows the stored run."
        )


def _require_the_same(run: Run, settings: Settings, items: Sequence[Item]) -> None:
    changes = list(_changes("", _plain(run.settings), _plain(settings)))
    # The order of a file's rows does not matter, nor how it spells a truth.
    canonical = BENCHMARKS[settings.benchmark].canonical
    if differing := set(map(canonical, run.items)) ^ set(map(canonical, items)):
        first = min(item.id for item in differing)
        changes.append(f"the questions differ, as at {quoted(first)}")
    if changes:
        raise EvaluationError(
            f"{run.folder} holds a run with other settings: {'; '.join(changes)}. "
            "Repeat its command to resume it, or choose another --out."
        )


def _changes(name: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _changes(f"{name}.{key}".lstrip("."), old.get(key), new.get(key))
    elif old != new:
        values = f"was {json.dumps(old)} and is now {json.dumps(new)}"
        yield f"{name} {values if len(values) < 200 else 'changed'}"


def _write_outline(
    folder: Path, items: Sequence[Item], settings: Settings, images: Path, identity: Identity
) -> None:
    write_whole(folder / _ITEMS, "".join(map(_line_of, items)))
    manifest = _Manifest(FORMAT, settings, str(images.resolve()), identity)
    write_whole(folder / _MANIFEST, json.dumps(_plain(manifest), indent=2) + "\n")


def _read_manifest(path: Path) -> _Manifest:
    if not path.is_file():
        raise EvaluationError(f"{path.parent} holds no run: there is no {path.name}.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] not in range(1, FORMAT + 1):
            raise EvaluationError(
                f"{path} has format {stored['format']}, and this release reads formats up to "
                f"{FORMAT}. Upgrade resdec-vllm."
            )
        return TypeAdapter(_Manifest).validate_python(migrated(stored))
    except (ValueError, LookupError, TypeError) as error:
        raise EvaluationError(f"{path} is damaged: {error}") from None


def _plain(value: Settings | _Manifest) -> Any:
    return TypeAdapter(type(value)).dump_python(value)


def _line_of(value: Item | _Line) -> str:
    return json.dumps(value, default=vars) + "\n"


def _read_lines(path: Path, kind: type[Stored]) -> Iterator[Stored]:
    adapter = TypeAdapter(kind)
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                try:
                    yield adapter.validate_python(json.loads(line))
                except ValueError as error:
                    raise EvaluationError(f"{path}, line {number}, is damaged: {error}") from None

"""What `resdec eval` and `resdec tune` share: their options, and a run ready to be asked."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from resdec_vllm.cli import options
from resdec_vllm.evaluation.benchmarks.base import Files
from resdec_vllm.evaluation.benchmarks.catalogue import BENCHMARKS, open_benchmark
from resdec_vllm.evaluation.errors import EvaluationError, printable
from resdec_vllm.evaluation.items import draw
from resdec_vllm.evaluation.variants import Model, Sampler, Search, Variant

if TYPE_CHECKING:
    from resdec_vllm.evaluation.backends.base import Backend
    from resdec_vllm.evaluation.run import Run


@dataclass(frozen=True)
class Experiment:
    name: options.Name
    out: options.Out = None
    as_json: options.AsJson = False
    questions: options.Questions = None
    images: options.Images = None
    annotations: options.Annotations = None
    synonyms: options.Synonyms = None
    limit: options.Limit = None
    suffix: options.Suffix = None
    model: options.ModelName = None
    base_url: options.BaseUrl = None
    api_key: options.ApiKey = None
    concurrency: options.Concurrency = 16
    timeout: options.Timeout = 600
    batch_size: options.BatchSize = 16
    dtype: options.Dtype = None
    processor_kwargs: options.ProcessorKwargs = None
    max_tokens: options.MaxTokens = None
    temperature: options.Temperature = 0
    top_p: options.TopP = 1
    top_k: options.TopK = 0
    seed: options.Seed = 0

    @property
    def sampler(self) -> Sampler:
        max_tokens = self.max_tokens or BENCHMARKS[self.name].max_tokens
        return Sampler(max_tokens, self.temperature, self.top_p, self.top_k, self.seed)

    @contextmanager
    def running(
        self, variants: Sequence[Variant], search: Search | None = None
    ) -> Iterator[tuple["Run", "Backend"]]:
        """All that can be checked is checked before a folder is begun. A search tests `methods`."""
        from resdec_vllm.evaluation import asking, reuse, run, tuning

        benchmark = open_benchmark(self.name, self.synonyms)
        files = Files(self.questions, self.annotations or (), self.images)
        items = benchmark.load(files, benchmark.suffix if self.suffix is None else self.suffix)
        if self.limit:
            items, _ = draw(items, self.limit, self.seed, evenly=True)
        if search:
            tuning.split(items, search, self.seed)
        folder = self.out or Path("runs", f"{self.name}-tune" if search else self.name)
        images = self._images()
        model, backend = self._backend()
        if not run.holds_a_run(folder):
            asking.require_an_image(items, images)
            backend.prepare(variants)
        compared = () if search else tuple(variants)
        settings = run.Settings(
            benchmark.name, model, self.sampler, compared, search, benchmark.word_list
        )
        with run.resume(folder, settings, items, images) as opened:
            asking.require_the_same_images(opened)
            typer.echo(reuse.confirm_the_model(opened, backend, variants), err=True)
            run.remember(opened)
            try:
                yield opened, backend
            except (KeyboardInterrupt, EvaluationError):
                kept = f"Every answer so far is in {folder}. The same command resumes the run."
                typer.echo(printable(kept), err=True)
                raise

    def _images(self) -> Path:
        if self.images:
            return self.images
        if self.questions is None:
            raise EvaluationError(f"{self.name} needs --images.")
        return self.questions if self.questions.is_dir() else self.questions.parent

    def _backend(self) -> tuple[Model, "Backend"]:
        if self.base_url:
            from resdec_vllm.evaluation.backends.connection import Connection
            from resdec_vllm.evaluation.backends.server import ServerBackend

            if self.dtype or self.processor_kwargs is not None:
                raise EvaluationError("A server has its own --dtype and --processor-kwargs.")
            connection = Connection.to(self.base_url, self.api_key, self.timeout)
            server = ServerBackend(connection, self.model, self.concurrency)
            return Model(server.model, "server"), server
        if not self.model:
            raise EvaluationError("Give --base-url for a server, or --model to load one here.")
        from resdec_vllm.evaluation.backends.checkpoint import describe
        from resdec_vllm.evaluation.backends.local import LocalBackend

        model = describe(self.model, self.dtype, self.processor_kwargs)
        return model, LocalBackend(model, self.batch_size)


def taking_an_experiment(command: Callable[..., None]) -> Callable[..., None]:
    """Spreads a command's first parameter into `Experiment`'s options; typer has no groups."""
    shared = inspect.signature(Experiment).parameters
    _, *own = inspect.signature(command).parameters.values()

    def spread(**values: Any) -> None:
        command(Experiment(**{name: values.pop(name) for name in shared}), **values)

    spread.__doc__, spread.__name__ = command.__doc__, command.__name__
    spread.__signature__ = inspect.Signature([*shared.values(), *own])  # type: ignore[attr-defined]
    spread.__annotations__ = {}
    return spread

"""`resdec eval`, `resdec tune` and `resdec report`: the commands that work on a run's folder."""

import json
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from resdec_vllm.cli import options
from resdec_vllm.cli.experiment import Experiment, taking_an_experiment
from resdec_vllm.cli.failures import INCOMPLETE, explained
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.variants import Search, Variant, with_baselines
from resdec_vllm.methods import DEFAULT, METHODS
from resdec_vllm.serving.decoding import parse_field

if TYPE_CHECKING:
    from resdec_vllm.evaluation.backends.base import Backend
    from resdec_vllm.evaluation.run import Run


@taking_an_experiment
def evaluate(
    experiment: Experiment,
    decoding: Annotated[
        list[Any] | None,
        Option(
            parser=options.method_of,
            metavar="VALUE",
            help=f"{options.METHOD_HELP} Repeat it for several.",
        ),
    ] = None,
    min_p: Annotated[
        float | None,
        Option(min=0, max=1, callback=options.finite, help="When sampling, in place of beta."),
    ] = None,
) -> None:
    """Compare methods with standard decoding on a benchmark. The same command resumes a run."""
    with explained():
        if min_p is not None and not experiment.temperature:
            raise EvaluationError("--min-p needs a --temperature above 0.")
        chosen = [Variant(each) for each in decoding or [DEFAULT()]]
        with experiment.running(with_baselines(chosen, experiment.sampler, min_p)) as started:
            _finish(*started, experiment.as_json)


MethodName = StrEnum("MethodName", list(METHODS))  # type: ignore[misc]


def _values_of(name: str) -> Any:
    grids = {key: each.parameters().get(name) for key, each in METHODS.items()}
    usual = "; ".join(f"{k}: {','.join(map(str, v.grid))}" for k, v in grids.items() if v)
    return Option(metavar="LIST", help=f"The values to try ({usual}).", rich_help_panel="Search")


@taking_an_experiment
@options.with_options(
    {name: _values_of(name) for each in METHODS.values() for name in each.parameters()}
)
def tune(
    experiment: Experiment,
    method: Annotated[
        MethodName, Option(help="What to tune.", rich_help_panel="Search")
    ] = MethodName(DEFAULT.name),  # noqa: B008
    held_out: Annotated[
        float,
        Option(
            min=0,
            max=1,
            callback=options.finite,
            help="The share of images kept to confirm the winner.",
            rich_help_panel="Search",
        ),
    ] = 0.5,
    **given: str,
) -> None:
    """Search a method's parameters on part of the data, and confirm the winner on the rest."""
    lists = {name: each.grid for name, each in METHODS[method].parameters().items()}
    lists |= {name: _parse_list(method, name, text) for name, text in given.items()}
    search = Search(str(method), lists, held_out)
    largest = replace(search.defaults, **{name: max(values) for name, values in lists.items()})
    with explained(), experiment.running([Variant(largest)], search) as started:
        _finish(*started, experiment.as_json)


def report(
    folder: Annotated[Path, Argument(exists=True, file_okay=False, help="A run's folder.")],
    as_json: options.AsJson = False,
) -> None:
    """Show a stored run again, and rewrite its summary and page. An eval may be unfinished."""
    with explained():
        from resdec_vllm.evaluation.run import Run

        _finish(Run(folder), None, as_json)


def _parse_list(method: str, name: str, text: str) -> tuple[Any, ...]:
    try:
        parsed = [parse_field({"method": method, name: value}) for value in json.loads(f"[{text}]")]
    except json.JSONDecodeError:
        raise BadParameter("must be numbers with commas", param_hint=f"--{name}") from None
    except ValueError as error:
        raise BadParameter(str(error), param_hint=f"--{name}") from None
    if not parsed:
        raise BadParameter("needs a value", param_hint=f"--{name}")
    return tuple(sorted({getattr(params, name) for params in parsed}))


def _finish(run: "Run", backend: "Backend | None", as_json: bool) -> None:
    """Without a backend, only the stored answers count."""
    from resdec_vllm.evaluation import asking, comparison, tuning
    from resdec_vllm.evaluation.benchmarks.catalogue import BENCHMARKS

    settings, found = run.settings, None
    benchmark = BENCHMARKS[settings.benchmark](settings.word_list)
    ask = partial(asking.ask, run, backend) if backend else None
    if settings.search:
        found, outcome = tuning.tune(run, benchmark, settings.search, ask)
    else:
        if ask:
            ask(run.items, settings.variants, "Asking")
        outcome = comparison.compare(run, benchmark, run.items, settings.variants)

    from resdec_vllm.evaluation.reports.results import publish

    publish(run, outcome, found, as_json)
    if outcome.summary.unanswered or (found and found.unanswered):
        raise Exit(INCOMPLETE)

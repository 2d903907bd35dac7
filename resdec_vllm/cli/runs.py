"""`resdec eval`, `resdec tune` and `resdec report`: the commands that work on a run's folder."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Exit, Option

from resdec_vllm.cli import options
from resdec_vllm.cli.experiment import Experiment, taking_an_experiment
from resdec_vllm.cli.failures import INCOMPLETE, explained
from resdec_vllm.core.params import Params
from resdec_vllm.decoding import parse_field
from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.methods import GroundedSearch, Method, ResDecSearch, with_baselines

if TYPE_CHECKING:
    from resdec_vllm.evaluation.backends.base import Backend
    from resdec_vllm.evaluation.run import Run


@taking_an_experiment
def evaluate(
    experiment: Experiment,
    decoding: Annotated[
        list[Any] | None,
        Option(
            parser=options.method_params,
            metavar="VALUE",
            help="resdec (default), grounded or JSON, as in a request. Repeat it for several.",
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
        chosen = [Method.of(params) for params in decoding or [Params()]]
        with experiment.running(with_baselines(chosen, experiment.sampler, min_p)) as started:
            _finish(*started, experiment.as_json)


_SEARCHED = {
    "resdec": {
        "alpha": "0.1,0.25,0.5",
        "beta": "0.03,0.1,0.3",
        "window": "2,8,16",
        "candidates": "32,128,512",
    },
    "grounded": {"alpha": "0.2,0.4,0.6", "beta": "0.01,0.03,0.1", "novelty": "1.5,2.5,3.5"},
}


def _values_of(name: str) -> Any:
    usual = "; ".join(f"{key}: {lists[name]}" for key, lists in _SEARCHED.items() if name in lists)
    return Option(metavar="LIST", help=f"The values to try ({usual}).", rich_help_panel="Search")


@taking_an_experiment
def tune(
    experiment: Experiment,
    method: Annotated[
        Literal["resdec", "grounded"], Option(help="What to tune.", rich_help_panel="Search")
    ] = "resdec",
    alpha: Annotated[str | None, _values_of("alpha")] = None,
    beta: Annotated[str | None, _values_of("beta")] = None,
    window: Annotated[str | None, _values_of("window")] = None,
    candidates: Annotated[str | None, _values_of("candidates")] = None,
    novelty: Annotated[str | None, _values_of("novelty")] = None,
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
) -> None:
    """Search a method's parameters on part of the data, and confirm the winner on the rest."""
    given = {
        "alpha": alpha,
        "beta": beta,
        "window": window,
        "candidates": candidates,
        "novelty": novelty,
    }
    texts = _SEARCHED[method] | {name: text for name, text in given.items() if text is not None}
    lists = {name: _parse_list(method, name, text) for name, text in texts.items()}
    search = (ResDecSearch if method == "resdec" else GroundedSearch)(**lists, held_out=held_out)
    largest = replace(search.defaults, **{name: max(values) for name, values in lists.items()})
    with explained(), experiment.running([Method.of(largest)], search) as started:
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
            ask(run.items, settings.methods, "Asking")
        outcome = comparison.compare(run, benchmark, run.items, settings.methods)

    from resdec_vllm.evaluation.reports.results import publish

    publish(run, outcome, found, as_json)
    if outcome.summary.unanswered or (found and found.unanswered):
        raise Exit(INCOMPLETE)

"""Options that several commands take."""

import inspect
import json
import math
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from resdec_vllm.evaluation.benchmarks.catalogue import BENCHMARKS
from resdec_vllm.methods import DEFAULT, METHODS, Method
from resdec_vllm.serving.decoding import parse_text

BenchmarkName = StrEnum("BenchmarkName", list(BENCHMARKS))  # type: ignore[misc]
Precision = StrEnum("Precision", ["auto", "float32", "bfloat16", "float16"])
_OTHER_METHODS = ", ".join(name for name in METHODS if name != DEFAULT.name)
METHOD_HELP = f"{DEFAULT.name} (default), {_OTHER_METHODS}, or JSON as in a request."
Command = Callable[..., None]


def with_options(options: Mapping[str, Any]) -> Callable[[Command], Command]:
    """Puts these text options in place of a command's `**given`, which gets those that are set."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(*args: Any, **values: Any) -> None:
            command(*args, **{k: v for k, v in values.items() if v is not None or k not in options})

        *own, _ = inspect.signature(command).parameters.values()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        added = (
            inspect.Parameter(name, kind, default=None, annotation=Annotated[str | None, option])
            for name, option in options.items()
        )
        call.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return call

    return decorate


def method_of(text: str) -> Method:
    try:
        method = parse_text(text)
    except ValueError as error:
        raise BadParameter(str(error)) from None
    if method is None:
        raise BadParameter("standard decoding is the baseline, and always runs")
    return method


def finite(value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise BadParameter("must be a finite number")
    return value


def _temperature(value: float) -> float:
    # vLLM would raise a smaller one to 0.01, and refuses a larger one.
    if value != 0 and not 0.01 <= value <= 2:
        raise BadParameter("must be 0, or from 0.01 to 2")
    return value


def _top_p(value: float) -> float:
    if not 0 < value <= 1:
        raise BadParameter("must be above 0 and at most 1")
    return value


def _json_object(text: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(text), dict):
        raise BadParameter("must be a JSON object")
    return value


def _in(panel: str, description: str, **options: Any) -> Any:
    return Option(help=description, rich_help_panel=panel, **options)


Name = Annotated[BenchmarkName, Argument(metavar="BENCHMARK", help=", ".join(BENCHMARKS))]
AsJson = Annotated[bool, Option("--json", help="Print JSON in place of the tables.")]
Out = Annotated[
    Path | None,
    Option(file_okay=False, help="The run's folder. By default runs/BENCHMARK, or its -tune."),
]

Questions = Annotated[Path | None, _in("Data", "The question file or folder.", exists=True)]
Images = Annotated[
    Path | None,
    _in("Data", "The images' folder. By default the questions'.", exists=True, file_okay=False),
]
Annotations = Annotated[
    list[Path] | None,
    _in("Data", "chair: COCO's files (repeat it). amber: annotations.json.", exists=True),
]
Synonyms = Annotated[
    Path | None, _in("Data", "chair: its synonyms.txt.", exists=True, dir_okay=False)
]
Limit = Annotated[int | None, _in("Data", "Use this many images, drawn by --seed.", min=1)]
Suffix = Annotated[str | None, _in("Data", "A line to add to every question.")]

ModelName = Annotated[
    str | None, _in("Model", "A model to load here. With --base-url, its name on the server.")
]
BaseUrl = Annotated[str | None, _in("Model", "A server with the plugin: http://HOST:PORT/v1.")]
ApiKey = Annotated[str | None, _in("Model", "The server's key.", envvar="VLLM_API_KEY")]
Concurrency = Annotated[int, _in("Model", "Server: requests at once.", min=1, max=1000)]
Timeout = Annotated[float, _in("Model", "Server: seconds a request.", min=1, callback=finite)]
BatchSize = Annotated[int, _in("Model", "Here: questions at once.", min=1)]
Dtype = Annotated[Precision | None, _in("Model", "Here: float32 on a CPU, otherwise auto.")]
ProcessorKwargs = Annotated[
    dict[str, Any] | None,
    _in("Model", "Here: for the model's processor.", parser=_json_object, metavar="JSON"),
]

MaxTokens = Annotated[int | None, _in("Sampler", "By default the benchmark's.", min=1)]
Temperature = Annotated[float, _in("Sampler", "0 is greedy.", callback=_temperature)]
TopP = Annotated[float, _in("Sampler", "1 keeps every token.", callback=_top_p)]
TopK = Annotated[int, _in("Sampler", "0 keeps every token.", min=0)]
Seed = Annotated[int, _in("Sampler", "For sampling, and for drawing images.")]

"""Time one ResDec step, recording included, beside the one-request-at-a-time baseline."""

import json
import platform
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import torch
import typer
from baseline import OneRequest
from batches import decoder_of, schedule_of, step
from rich.console import Console
from rich.table import Table
from torch import Tensor

from resdec_vllm.core.decoder import Schedule
from resdec_vllm.core.heads import LinearHead
from resdec_vllm.core.history.hidden import HiddenHistory
from resdec_vllm.core.history.logits import LogitHistory
from resdec_vllm.core.history.ring import Outputs
from resdec_vllm.core.params import Params

PARAMS = Params()
WARM_UP_STEPS = 3
TARGET_SHAPE = {"batch": 16, "vocab": 151_936, "hidden": 3_584}
TARGET_SPEED_UP = 3


def random_head(vocab: int, hidden: int, dtype: torch.dtype, device: str) -> Tensor:
    """Gives logits with a standard deviation of 3 for states of unit variance."""
    return torch.empty(vocab, hidden, dtype=dtype, device=device).normal_(std=3 / hidden**0.5)


def timed(work: Callable[[], Any], device: torch.device) -> tuple[float, Any]:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    result = work()
    wait()
    return (time.perf_counter() - start) * 1e6, result


def measure(weight: Tensor, batch: int, steps: int, width: int | None) -> dict[str, float]:
    vocab, hidden = weight.shape
    if width is None:
        history = HiddenHistory(batch, LinearHead(weight), weight)
    else:
        history = LogitHistory(batch, lambda states: states @ weight.T, weight, width)
    decoder = decoder_of(batch, PARAMS, history)

    def forward(positions: range) -> tuple[Outputs, Schedule]:
        states = torch.randn(batch * len(positions), hidden).to(weight)
        tokens = torch.arange(len(states), device=weight.device)
        outputs = Outputs(states, (states @ weight.T).float(), tokens)
        return outputs, schedule_of(batch, positions, weight.device)

    def baseline(logits: Tensor) -> list[Tensor]:
        return [request.step(row) for request, row in zip(requests, logits, strict=True)]

    outputs, schedule = forward(range(PARAMS.window))
    decoder.record(outputs, schedule)
    requests = [OneRequest(PARAMS, rows) for rows in outputs.logits.view(batch, -1, vocab)]

    times, same_choice = defaultdict(list), []
    for position in range(PARAMS.window, PARAMS.window + WARM_UP_STEPS + steps):
        # New states every step, so that no pool's weight rows are still in the cache.
        outputs, schedule = forward(range(position, position + 1))
        contenders = [
            ("ours", partial(step, decoder, outputs, schedule)),
            ("baseline", baseline),
            ("topk", partial(torch.topk, k=PARAMS.candidates)),
        ]
        results = {}
        first = position % len(contenders)
        for name, contender in contenders[first:] + contenders[:first]:
            logits = outputs.logits.clone()
            elapsed, results[name] = timed(partial(contender, logits), weight.device)
            times[name].append(elapsed)
        theirs = torch.stack(results["baseline"]).argmax(1)
        same_choice += (results["ours"].argmax(1) == theirs).tolist()

    medians = {f"{name}_us": statistics.median(t[WARM_UP_STEPS:]) for name, t in times.items()}
    return {
        "batch": batch,
        "vocab": vocab,
        "hidden": hidden,
        **medians,
        "speed_up": medians["baseline_us"] / medians["ours_us"],
        "same_choice": statistics.mean(same_choice),
    }


def show(rows: list[dict[str, float]], title: str) -> None:
    table = Table(title=title)
    for heading in "batch", "ours µs", "baseline µs", "topk µs", "speed-up", "same token", "target":
        table.add_column(heading, justify="right")
    for row in rows:
        verdict = "met" if row["speed_up"] >= TARGET_SPEED_UP else "MISSED"
        table.add_row(
            str(row["batch"]),
            *(f"{row[f'{name}_us']:,.0f}" for name in ("ours", "baseline", "topk")),
            f"{row['speed_up']:.1f}x",
            f"{row['same_choice']:.1%}",
            f"{TARGET_SPEED_UP}x {verdict}" if TARGET_SHAPE.items() <= row.items() else "",
        )
    Console().print(table)


@torch.inference_mode()
def main(
    batch: Annotated[list[int], typer.Option(min=1, help="Repeat for several.")] = [1, 16, 64],  # noqa: B006
    vocab: Annotated[int, typer.Option(min=PARAMS.candidates)] = TARGET_SHAPE["vocab"],
    hidden: Annotated[int, typer.Option(min=1)] = TARGET_SHAPE["hidden"],
    dtype: Literal["bfloat16", "float16", "float32"] = "bfloat16",
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    threads: Annotated[int, typer.Option(min=1)] = 1,
    steps: Annotated[int, typer.Option(min=1)] = 21,
    history_width: Annotated[int | None, typer.Option(min=2, help="Compact history.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Median times of one step with the default parameters, on a random head of type DTYPE."""
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    weight = random_head(vocab, hidden, getattr(torch, dtype), device)
    rows = [measure(weight, size, steps, history_width) for size in batch]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        where = torch.cuda.get_device_name(device) if weight.is_cuda else platform.machine()
        show(rows, f"vocabulary {vocab:,}, hidden {hidden:,}, {dtype}, {where}, threads {threads}")


if __name__ == "__main__":
    typer.run(main)

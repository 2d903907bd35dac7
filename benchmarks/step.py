"""Time one ResDec step, recording included, beside the one-request-at-a-time baseline."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import cases
import torch
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table
from timing import SLOTS, Row, measure_all

from resdec_vllm.kernels.start_up import UNFUSED
from resdec_vllm.methods.resdec import MAX_WINDOW, ResDec
from resdec_vllm.runtime.limits import MAX_POOL

TIMES = "ours", "baseline", "topk", "copy", "weights"
SUITES = {"targets": cases.TARGETS, "random": cases.RANDOM, "all": cases.ALL}


def show(rows: list[Row], title: str) -> None:
    figures = (
        Column(each, justify="right") for each in ("batch", *TIMES, "speed-up", "same token")
    )
    table = Table("case", *figures, "target", title=f"Median µs of a step: {title}")
    for row in rows:
        times = (f"{row[f'{name}_us']:,.0f}" for name in TIMES)
        shares = f"{row['speed_up']:.1f}x", f"{row['same_choice']:.1%}"
        fell_back = row["path"] == UNFUSED and row["case"] == "default"
        table.add_row(
            row["case"] + fell_back * " (UNFUSED)",
            str(row["batch"]),
            *times,
            *shares,
            row["target"],
        )
        for stage, elapsed in row.get("stages_us", {}).items():
            table.add_row(f"  {stage}", "", f"{elapsed:,.0f}", style="dim")
    console = Console(width=max(Console().width, 132))
    console.print(table)
    usual = (row for row in rows if (row["case"], row["history_slots"]) == ("default", SLOTS))
    if row := next(usual, None):
        console.print(
            f"History for {SLOTS} requests with --max-window {ResDec.window}: "
            f"{row['history_mb']:.1f} MB (target {cases.HISTORY_TARGET_MB})."
        )


@torch.inference_mode()
def main(
    suite: Literal["targets", "random", "all"] = "targets",
    batch: Annotated[list[int] | None, typer.Option(min=1, help="Repeat for several.")] = None,
    vocab: Annotated[int | None, typer.Option(min=MAX_POOL)] = None,
    hidden: Annotated[int | None, typer.Option(min=1)] = None,
    dtype: Literal["bfloat16", "float16", "float32"] | None = None,
    logits: Literal["random", "recorded"] | None = None,
    window: Annotated[int, typer.Option(min=1, max=MAX_WINDOW)] = ResDec.window,
    candidates: Annotated[int, typer.Option(min=2, max=MAX_POOL)] = ResDec.candidates,
    history_width: Annotated[int | None, typer.Option(min=2, help="Compact history.")] = None,
    interface: cases.Interface | None = None,
    image: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="To record logits on. Repeat for several."),
    ] = None,
    device: str = "cuda" if torch.cuda.is_available() else "cpu",
    threads: Annotated[int, typer.Option(min=1)] = 1,
    steps: Annotated[int, typer.Option(min=1)] = 25,
    profile: Annotated[bool, typer.Option(help="Time each stage too.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Time the cases of SUITE. An option that is given replaces that setting in every case.

    Beside ours and the baseline: `torch.topk` alone, a copy of the logits, and reading as many
    of the head's weight rows as the pools hold.
    """
    torch.set_num_threads(threads)
    params = ResDec(window=window, candidates=candidates)
    given: dict[str, Any] = {
        "vocab": vocab,
        "hidden": hidden,
        "dtype": dtype,
        "logits": logits,
        "params": params != ResDec() and (params,),
        "history_width": history_width,
        "interface": interface,
    }
    chosen = [replace(case, **{k: v for k, v in given.items() if v}) for case in SUITES[suite]]
    if batch:
        chosen = [replace(case, batch=size) for case in chosen if case.batch == 1 for size in batch]
    chosen = list(dict.fromkeys(chosen))

    recording = None
    if any(case.logits == "recorded" for case in chosen):
        from captions import MODEL, PHOTOGRAPH, Captioner

        recording = Captioner(MODEL).record(image or [PHOTOGRAPH])
    measured = measure_all(chosen, device, steps, recording, profile)
    rows = list(
        track(measured, total=len(chosen), console=Console(stderr=True), auto_refresh=False)
    )
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        where = f"CPU, threads {threads}" if device == "cpu" else torch.cuda.get_device_name(device)
        show(rows, f"{where}, torch {torch.__version__}")


if __name__ == "__main__":
    typer.run(main)

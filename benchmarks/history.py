"""How often the compact history changes ResDec's choice, on a real model's captions."""

import json
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from batches import decoder_of, schedule_of, step
from captions import MODEL, PROMPTS, Captioner
from rich.console import Console
from rich.progress import track
from rich.table import Table
from scipy.stats import bootstrap

from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.runtime.schedule import Outputs
from resdec_vllm.runtime.state import Request

CELLS = "{history}", "{changed:.1%}", "{low:.1%} to {high:.1%}"


def caption_choices(model: Any, inputs: Any, widths: list[int], max_tokens: int) -> np.ndarray:
    """[steps, 1 + widths + 1]: the exact choice, each width's, and the choice without ResDec.

    The caption follows the exact choice, so every history sees the same tokens.
    """
    head = model.get_output_embeddings()
    decoders = [decoder_of(head.weight, 1, width=width) for width in (None, *widths)]
    for decoder in decoders:
        decoder.admit(Request(0, ResDec()))
    choices, start = [], 0
    for _ in range(max_tokens):
        forward = model.model(**inputs, use_cache=True)
        states = forward.last_hidden_state[0]
        outputs = Outputs(states, head(states[-1:]), torch.tensor([len(states) - 1]))
        schedule = schedule_of(1, range(start, start + len(states)), states.device)
        rows = [step(each, outputs, schedule) for each in decoders]
        choices.append(torch.cat([*rows, outputs.logits]).argmax(dim=1))
        if np.isin(int(choices[-1][0]), model.generation_config.eos_token_id):
            break
        inputs = {"input_ids": choices[-1][None, :1], "cache": forward.cache}
        start += len(states)
    return torch.stack(choices).numpy()


def share_changed(captions: list[np.ndarray], column: int) -> dict[str, float]:
    changed = np.array([(each[:, column] != each[:, 0]).sum() for each in captions])
    steps = np.array([len(each) for each in captions])

    def share(changed: np.ndarray, steps: np.ndarray) -> float:
        return float(changed.sum() / steps.sum())

    resampled = bootstrap((changed, steps), share, paired=True, method="percentile", rng=0)
    low, high = resampled.confidence_interval
    return {"steps": int(steps.sum()), "changed": share(changed, steps), "low": low, "high": high}


@torch.inference_mode()
def main(
    images: Annotated[list[Path], typer.Argument(exists=True, dir_okay=False)],
    name: Annotated[str, typer.Option("--model")] = MODEL,
    width: Annotated[list[int], typer.Option(min=2)] = [128, 512, 2048, 8192],  # noqa: B006
    max_tokens: Annotated[int, typer.Option(min=1)] = 64,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list of rows.")] = False,
) -> None:
    """Share of greedy steps that differ from exact ResDec's, with a 95% interval over images."""
    if len(images) < 2:
        raise typer.BadParameter("an interval needs at least two images")
    captioner = Captioner(name)
    captions = [
        caption_choices(captioner.model, captioner.inputs(path, PROMPTS[0]), width, max_tokens)
        for path in track(images, console=Console(stderr=True))
    ]

    labels = [*(f"top {each} logits" for each in width), "no ResDec"]
    rows = [{"history": label} | share_changed(captions, i) for i, label in enumerate(labels, 1)]
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    table = Table("history", "changed", "95% interval", title=f"{rows[0]['steps']:,} steps")
    for row in rows:
        table.add_row(*(cell.format(**row) for cell in CELLS))
    Console().print(table)


if __name__ == "__main__":
    typer.run(main)

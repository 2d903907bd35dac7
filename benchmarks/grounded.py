"""Time the grounded step beside ResDec's, and the evidence beside the head's product alone."""

import argparse
import json
import statistics
import warnings
from collections.abc import Iterator, Sequence

import torch
from batches import decoder_of, schedule_of, step
from cases import Case
from models import RandomModel
from timing import WARM_UP_STEPS, Row, timed

from resdec_vllm.kernels.start_up import fuse
from resdec_vllm.methods import METHODS
from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.grounded.evidence import positions_per_piece, raise_evidence
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.runtime import vocabulary
from resdec_vllm.runtime.schedule import Outputs
from resdec_vllm.runtime.state import Request

BATCHES = 1, 16, 64, 256
POSITIONS = 64, 1_000, 10_000


def steps(model: RandomModel, batches: Sequence[int], count: int) -> Iterator[Row]:
    """The worst case: every token is a word, so nearly every row has some to move."""
    weight, device = model.weight, model.weight.device
    describing = vocabulary.DETERMINER | vocabulary.PICTURE | vocabulary.BEFORE_WORD
    flags = torch.full((len(weight),), describing | vocabulary.WORD, dtype=torch.uint8)
    known = vocabulary.Vocabulary(flags, torch.arange(8)).to(device)
    options = {"window": ResDec.window, "methods": [*METHODS], "vocabulary": known}
    decoder = decoder_of(weight, max(batches), **options)
    path = fuse(decoder, warnings.warn)

    for batch in batches:
        row = {"batch": batch, "path": path}
        states = model.states(batch, range(ResDec.window + WARM_UP_STEPS + count))
        for params in ResDec(), Grounded():
            for slot in range(batch):
                decoder.admit(Request(slot, params, prompt_length=1))
            times = []
            for position, theirs in enumerate(states.transpose(0, 1).contiguous()):
                logits = model.compute_logits(theirs)
                outputs = Outputs(theirs, logits, torch.arange(batch, device=device))
                schedule = schedule_of(batch, range(position, position + 1), device)
                copy = logits.to(torch.float32, copy=True)
                times.append(timed(device, step, decoder, outputs, schedule, copy)[0])
            row[f"{params.name}_us"] = statistics.median(times[-count:])
        met = row["grounded_us"] <= row["resdec_us"]
        yield row | {"target": f"no more than ResDec's: {'met' if met else 'MISSED'}"}


def evidence_of(model: RandomModel, positions: int) -> Row:
    weight, device = model.weight, model.weight.device
    states, tokens = model.states(1, range(positions))[0], torch.arange(positions, device=device)
    row, piece = torch.zeros(len(weight), device=device), positions_per_piece(len(weight))

    def multiply() -> None:
        for some in states.split(piece):
            model.compute_logits(some)

    raise_evidence(row, model.compute_logits, states, tokens[:piece])  # a warm-up
    ours, _ = timed(device, raise_evidence, row, model.compute_logits, states, tokens)
    product, _ = timed(device, multiply)
    return {"image_positions": positions, "evidence_ms": ours / 1e3, "product_ms": product / 1e3}


@torch.inference_mode()
def measure(
    model: RandomModel,
    batches: Sequence[int] = BATCHES,
    positions: Sequence[int] = POSITIONS,
    count: int = 25,
) -> Iterator[Row]:
    yield from steps(model, batches, count)
    yield from (evidence_of(model, each) for each in positions)


def line_of(row: Row) -> str:
    return "  ".join(
        f"{k} {v:,.1f}" if isinstance(v, float) else f"{k} {v}" for k, v in row.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=BATCHES)
    parser.add_argument("--positions", type=int, nargs="*", default=POSITIONS, help="of images")
    parser.add_argument("--vocab", type=int, default=Case.vocab)
    parser.add_argument("--hidden", type=int, default=Case.hidden)
    parser.add_argument("--dtype", default=Case.dtype, choices=["bfloat16", "float16", "float32"])
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--json", action="store_true", help="print a list of rows")
    given = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = RandomModel(given.vocab, given.hidden, getattr(torch, given.dtype), given.device)
    rows = measure(model, given.batch, given.positions, given.steps)
    for line in [json.dumps(list(rows), indent=2)] if given.json else map(line_of, rows):
        print(line, flush=True)


if __name__ == "__main__":
    main()

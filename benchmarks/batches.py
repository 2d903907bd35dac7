"""Batches laid out as an engine lays them out, for driving the decoder without one."""

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.params import Params
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import SlotTable
from resdec_vllm.core.tally import Tally


def decoder_of(batch: int, params: Params, history: History) -> Decoder:
    table = SlotTable(batch, history.device)
    for slot in range(batch):
        table.admit(slot, params)
    return Decoder(table, history)


def schedule_of(
    batch: int, positions: range, device: torch.device, order: np.ndarray | None = None
) -> Schedule:
    """Request `i` has slot `order[i]`."""
    order = np.arange(batch) if order is None else order
    return Schedule(
        torch.tensor(order, device=device),
        torch.arange(batch + 1, dtype=torch.int32, device=device) * len(positions),
        torch.tensor(positions, device=device).repeat(batch),
        torch.zeros(batch * len(positions), dtype=torch.int32, device=device),
        order,
        np.full(batch, len(positions)),
        np.full(batch, len(positions) > 1),
        np.full(batch, positions.start),
    )


def step(
    decoder: Decoder,
    outputs: Outputs,
    schedule: Schedule,
    logits: Tensor | None = None,
    tally: Tally | None = None,
) -> Tensor:
    """Record a forward pass, and guide `logits`: a float32 copy of each request's last row."""
    logits = outputs.logits.clone() if logits is None else logits
    decoder.record(outputs, schedule, tally)
    positions = schedule.positions
    if positions.shape != outputs.logit_tokens.shape:
        positions = positions[outputs.logit_tokens]
    decoder.guide(logits, schedule.slots, positions, schedule.host_slots, outputs, tally)
    return logits


def counted_step(decoder: Decoder, outputs: Outputs, schedule: Schedule, logits: Tensor) -> Tensor:
    """With the metrics that a server's worker adds."""
    tally = Tally(schedule.host_slots, logits.device)
    step(decoder, outputs, schedule, logits, tally)
    torch.get_device_module(logits.device).synchronize()
    tally.report([1] * len(logits))
    return logits

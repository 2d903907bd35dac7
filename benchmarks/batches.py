"""Batches laid out as an engine lays them out, for driving the decoder without one."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.methods import METHODS
from resdec_vllm.methods.resdec import MAX_WINDOW, ResDec
from resdec_vllm.runtime.decoder import Decoder
from resdec_vllm.runtime.heads import Head, LinearHead
from resdec_vllm.runtime.schedule import Outputs, Schedule
from resdec_vllm.runtime.slots import SlotTable
from resdec_vllm.runtime.state import Worker
from resdec_vllm.runtime.stats import Stats, StepStats


def decoder_of(
    weight: Tensor,
    slots: int,
    *,
    head: Head | None = None,
    width: int | None = None,
    window: int = MAX_WINDOW,
    methods: Sequence[str] = (ResDec.name,),
    **offers: Any,
) -> Decoder:
    """`weight` is the output head's. A `width` is the compact history's. The rest is `Worker`'s."""
    history = "hidden" if width is None else "logits"
    worker = Worker(
        SlotTable(slots, weight.device),
        lambda states: states @ weight.T,
        weight,
        lambda: head or LinearHead(weight),
        SimpleNamespace(history=history, history_width=width, max_window=window),
        **offers,
    )
    return Decoder(worker, {name: METHODS[name].new_state(worker) for name in methods})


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
    stats: StepStats | None = None,
) -> Tensor:
    """Record a forward pass, and guide `logits`: a float32 copy of each request's last row."""
    logits = outputs.logits.clone() if logits is None else logits
    decoder.record(outputs, schedule, stats)
    positions = schedule.positions
    if positions.shape != outputs.logit_tokens.shape:
        positions = positions[outputs.logit_tokens]
    decoder.guide(logits, schedule.slots, positions, schedule.host_slots, outputs, stats)
    return logits


_STATS = Stats()


def counted_step(decoder: Decoder, outputs: Outputs, schedule: Schedule, logits: Tensor) -> Tensor:
    """With the metrics that a server's worker adds."""
    counted = _STATS.new_step(schedule.host_slots, logits.device)
    step(decoder, outputs, schedule, logits, counted)
    _STATS.add(counted, schedule.starts.diff())
    return logits

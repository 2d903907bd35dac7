"""Made-up steps that take a decoder through every stage, at every size that it will meet."""

import math
from collections.abc import Callable, Sequence
from itertools import cycle, product

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.runtime import vocabulary
from resdec_vllm.runtime.decoder import Decoder
from resdec_vllm.runtime.schedule import Outputs, Schedule
from resdec_vllm.runtime.state import Request, Size
from resdec_vllm.runtime.stats import StepStats

_REQUESTS, _TOKENS = 3, 20


def run_dummy_steps(decoder: Decoder) -> None:
    """No real request may have been admitted yet."""
    worker = decoder.worker
    requests = min(len(decoder.table), _REQUESTS)
    states = _states(requests * _TOKENS, worker.compute_logits, worker.dummy_states)
    for count in requests, 1:
        schedule = _schedule(count, states.device)
        last = schedule.starts[1:].long() - 1
        outputs = Outputs(states, worker.compute_logits(states[last]), last)
        awkward = _with_awkward_values(outputs.logits)
        # Inductor lays out its loops for the first size that it sees.
        for size in reversed(decoder.sizes):
            _step(decoder, size, awkward, outputs, schedule)
        if worker.vocabulary:
            logits, tokens = _in_a_description(worker.vocabulary, awkward)
            ids = schedule.token_ids.new_tensor(tokens).repeat(count)
            schedule = schedule._replace(token_ids=ids, host_in_prompt=~schedule.host_in_prompt)
            for state, constrained in product(decoder.states.values(), (False, True)):
                _step(decoder, state.sizes[0], logits, outputs, schedule, tokens, constrained)
    for slot in range(requests):
        decoder.table.release(slot)


def _step(
    decoder: Decoder,
    size: Size,
    logits: Tensor,
    outputs: Outputs,
    schedule: Schedule,
    tokens: Sequence[int] = (),
    constrained: bool = False,
) -> None:
    examples = decoder.states[size.method].examples(size)
    for slot, method in zip(range(len(schedule.slots)), cycle(examples)):
        decoder.admit(Request(slot, method, constrained, _TOKENS // 2, tokens, np.arange(slot + 2)))
    decoder.read_prompts(
        outputs.states, schedule._replace(host_in_prompt=schedule.host_lengths > 0)
    )
    decoder.record(outputs, schedule)
    positions, slots = schedule.positions[outputs.logit_tokens], schedule.host_slots
    stats = StepStats(slots, logits.device)
    decoder.guide(logits.clone(), schedule.slots, positions, slots, outputs, stats)


def _in_a_description(known: vocabulary.Vocabulary, logits: Tensor) -> tuple[Tensor, list[int]]:
    """Logits inside a free string, and the tokens so far. Words lead, and some have been said."""

    def tokens_with(flag: int, count: int) -> Tensor:
        return vocabulary.has(known.flags, flag).float().topk(count).indices

    words, logits = tokens_with(vocabulary.WORD, _TOKENS), logits.nan_to_num(0, 0)
    logits[:, words] = 100 - torch.arange(_TOKENS, device=words.device) / 8
    logits[:, known.probes[0]] = -math.inf
    opening = tokens_with(vocabulary.DETERMINER, 1), tokens_with(vocabulary.PICTURE, 1)
    return logits, torch.cat([words.flip(0)[:-3], *opening, words[:1]]).tolist()


def _states(count: int, compute_logits: Callable[[Tensor], Tensor], dummy_states: Tensor) -> Tensor:
    """Their logits lie a few units apart, so that no valley is a matter of rounding."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(count, *dummy_states.shape[1:], generator=generator, device="cpu").to(
        dummy_states
    )
    change = compute_logits(noise[:1].clone()) - compute_logits(0 * noise[:1])
    return noise * (2 / change.float().nan_to_num(0, 0, 0).std().clamp_min(1e-3))


def _schedule(requests: int, device: torch.device) -> Schedule:
    """In vLLM's integer types, because a stand-in serves only the types that it was built on."""
    slots, lengths = np.arange(requests)[::-1].copy(), np.full(requests, _TOKENS)
    return Schedule(
        torch.tensor(slots, dtype=torch.int64, device=device),
        torch.arange(requests + 1, dtype=torch.int32, device=device) * _TOKENS,
        torch.arange(_TOKENS, dtype=torch.int64, device=device).repeat(requests),
        torch.zeros(requests * _TOKENS, dtype=torch.int32, device=device),
        slots,
        lengths,
        lengths > 1,
        0 * lengths,
    )


def _with_awkward_values(raw: Tensor) -> Tensor:
    logits = (raw.float() * 8).round() / 8
    logits[:, ::7] = -math.inf
    logits[1:, 1:2], logits[1:, -1:] = math.nan, math.inf
    return logits

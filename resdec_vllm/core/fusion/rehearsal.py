"""Made-up steps that take a decoder through every stage, at every size that it will meet."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core import vocabulary
from resdec_vllm.core.decoder import Decoder
from resdec_vllm.core.grounding.grounder import Arrival
from resdec_vllm.core.history.ring import Outputs
from resdec_vllm.core.params import GroundedParams, Params
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.tally import Tally

# One for each request. With a beta of 0, no model's logits can make a row skip its history.
_BETAS = 0, 0.1, 1
_TOKENS = 20


def rehearse(decoder: Decoder, compute_logits: Callable[[Tensor], Tensor], like: Tensor) -> None:
    """`like` is any batch of the model's final hidden states."""
    table, history = decoder.table, decoder.history
    requests = min(len(table), len(_BETAS))
    states = _states(requests * _TOKENS, compute_logits, like)
    with table.borrowed():
        for count in requests, 1:
            schedule = _schedule(count, like.device)
            last = schedule.starts[1:].long() - 1
            outputs = Outputs(states, compute_logits(states[last]), last)
            # Inductor lays out its loops for the first size that it sees.
            for size in reversed([each for each in decoder.sizes if not each.grounded]):
                window = min(size.positions - 1, history.window)
                for slot in range(count):
                    table.admit(slot, Params(0.5, _BETAS[slot], window, size.candidates - slot))
                _step(decoder, _with_awkward_values(outputs.logits), outputs, schedule)
            if decoder.vocabulary:
                _trading_steps(decoder, decoder.vocabulary, outputs, schedule)


def _step(decoder: Decoder, logits: Tensor, outputs: Outputs, schedule: Schedule) -> None:
    decoder.record(outputs, schedule)
    positions = schedule.positions[outputs.logit_tokens]
    tally = Tally(schedule.host_slots, logits.device)
    decoder.guide(logits, schedule.slots, positions, schedule.host_slots, outputs, tally)


def _trading_steps(
    decoder: Decoder, known: vocabulary.Vocabulary, outputs: Outputs, schedule: Schedule
) -> None:
    """Steps of a description inside a free string. Words lead, and some of them have been said."""

    def tokens_with(flag: int, count: int) -> Tensor:
        return vocabulary.has(known.flags, flag).float().topk(count).indices

    words, slots = tokens_with(vocabulary.WORD, _TOKENS), range(len(schedule.slots))
    logits = _with_awkward_values(outputs.logits).nan_to_num(0, 0)
    logits[:, words] = 100 - torch.arange(_TOKENS, device=words.device) / 8
    logits[:, known.probes[0]] = -math.inf
    for slot in slots:
        decoder.table.admit(slot, Params(beta=_BETAS[slot]), constrained=True)
    _step(decoder, logits.clone(), outputs, schedule)

    if (grounder := decoder.grounder) is None:
        return
    for slot in slots:
        params = GroundedParams(beta=_BETAS[slot])
        decoder.table.admit(slot, params, _TOKENS // 2, constrained=slot == 1)
        grounder.begin(Arrival(slot, np.arange(slot + 2), None, [0] * (_TOKENS // 2)))
    grounder.evidence.gather(outputs.states, schedule)
    opening = tokens_with(vocabulary.DETERMINER, 1), tokens_with(vocabulary.PICTURE, 1)
    token_ids = torch.cat([words.flip(0)[:-3], *opening, words[:1]]).int().repeat(len(slots))
    in_prompt = ~schedule.host_in_prompt
    _step(
        decoder, logits, outputs, schedule._replace(token_ids=token_ids, host_in_prompt=in_prompt)
    )


def _states(count: int, compute_logits: Callable[[Tensor], Tensor], like: Tensor) -> Tensor:
    """Their logits lie a few units apart, so that no valley is a matter of rounding."""
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(count, *like.shape[1:], generator=generator, device="cpu").to(like)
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

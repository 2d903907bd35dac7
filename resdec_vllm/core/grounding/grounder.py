"""The grounded method's share of a decoder.

An answer's tokens lie in a ring, by position. Rejected drafts are overwritten, and whatever a
slot's earlier request left there lies outside the answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core import pool
from resdec_vllm.core.grounding.evidence import Evidence
from resdec_vllm.core.grounding.step import QUOTABLE, RECALLED, Context, facts_of, ground_pool
from resdec_vllm.core.history import ring
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import PROMPT_LENGTH, HostIndex, SlotTable, send
from resdec_vllm.core.stages import Run


class Arrival(NamedTuple):
    slot: int
    image_positions: HostIndex  # ascending; those that the cached row does not cover
    cached_row: int | None
    tokens: Sequence[int]  # the prompt, and then the answer so far of a request that resumes


class Grounder:
    def __init__(self, table: SlotTable, evidence: Evidence, kinds: Tensor, draft_tokens: int):
        """`kinds` is from `words.token_kinds`."""
        self._table, self.evidence = table, evidence
        self.kinds = kinds.to(evidence.rows.device)
        self._said = self.kinds.new_zeros(len(table), RECALLED + draft_tokens, dtype=torch.int32)
        self._prompts = self._said.new_zeros(len(table), QUOTABLE)
        kept = evidence.rows, self._said, self._prompts, self.kinds
        self.reserved_bytes = sum(tensor.nbytes for tensor in kept)

    def begin(self, arrival: Arrival) -> None:
        """Call it once the slot is admitted."""
        slot, image_positions, cached_row, known = arrival
        self.evidence.begin(slot, image_positions, cached_row)
        [length] = self._table.prompt_lengths(np.array([slot])).tolist()
        prompt = np.array(known[max(0, length - QUOTABLE) : length], dtype=np.int32)
        prompt = np.pad(prompt, (QUOTABLE - len(prompt), 0), constant_values=-1)
        self._prompts[slot].copy_(send(prompt, self._prompts.device))
        if answer := list(known[length:]):
            positions = length + np.arange(len(answer))
            both = np.stack([positions % self._said.shape[1], answer])[:, -RECALLED:]
            places, tokens = send(both, self._said.device)
            self._said[slot].index_copy_(0, places, tokens.int())

    def record(self, picks: Tensor, schedule: Schedule, run: Run) -> None:
        layout = schedule.slots, schedule.starts, schedule.positions, schedule.token_ids
        run(note_tokens, picks, *layout, self._said)

    def guide_pools(self, keys: Tensor, places: Tensor, run: Run) -> tuple[Tensor, Tensor]:
        known = self._table.on_device, self._prompts, self._said, self.kinds, self.evidence.rows
        return run(ground_rows, keys, places, *known)


def note_tokens(
    picks: Tensor, slots: Tensor, starts: Tensor, positions: Tensor, token_ids: Tensor, said: Tensor
) -> None:
    tokens, slots, positions = ring.picked(picks, slots, starts, positions)
    said.index_put_((slots, positions % said.shape[1]), token_ids[tokens].int())


def ground_rows(
    keys: Tensor,
    places: Tensor,
    table: Tensor,
    prompts: Tensor,
    said: Tensor,
    kinds: Tensor,
    evidence: Tensor,
) -> tuple[Tensor, Tensor]:
    ids, current = pool.unpack(keys)
    params, length = table[places[:, 0]], said.shape[1]
    slots, positions = places.split(1, dim=1)
    answered = positions + 1 - params[:, PROMPT_LENGTH, None].long()
    ages = (positions - torch.arange(length, device=keys.device)) % length
    recalled = said[places[:, 0]].where(ages < answered.clamp_max(RECALLED), -1)
    back = 1 - torch.arange(2, device=keys.device)
    last_two = said[slots, (positions - back) % length].where(back < answered, -1)
    facts = facts_of(
        ids, evidence[slots, ids], Context(prompts[places[:, 0]], recalled, last_two), kinds
    )
    return ids, ground_pool(current, facts, params)

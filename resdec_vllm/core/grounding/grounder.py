"""The grounded method's share of a decoder.

An answer's tokens are kept by position. Rejected drafts are overwritten, and whatever a slot's
earlier request left there lies past the answer's end.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from resdec_vllm.core import pool
from resdec_vllm.core.grounding.evidence import Evidence
from resdec_vllm.core.grounding.step import LONGEST, Answer, facts_of, ground_pool
from resdec_vllm.core.history import ring
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import CONSTRAINED, PROMPT_LENGTH, HostIndex, SlotTable, send
from resdec_vllm.core.stages import Run


class Arrival(NamedTuple):
    slot: int
    image_positions: HostIndex  # ascending; none if a cached row has their evidence
    cached_row: int | None
    tokens: Sequence[int]  # the prompt, and then the answer so far of a request that resumes


class Grounder:
    def __init__(self, table: SlotTable, evidence: Evidence):
        self._table, self.evidence = table, evidence
        rows = evidence.rows
        # Every token past the longest answer lands in the last column, which is never read.
        self._answers = rows.new_zeros(len(table), LONGEST + 1, dtype=torch.int32)
        # A bit for each token of the vocabulary.
        self._prompts = rows.new_zeros(len(table), -(-rows.shape[1] // 8), dtype=torch.uint8)
        self.reserved_bytes = sum(each.nbytes for each in (rows, self._answers, self._prompts))

    def begin(self, arrival: Arrival) -> None:
        """Call it once the slot is admitted."""
        slot, image_positions, cached_row, known = arrival
        self.evidence.begin(slot, image_positions, cached_row)
        [length] = self._table.prompt_lengths(np.array([slot])).tolist()
        device, bits = self._prompts.device, np.zeros(8 * self._prompts.shape[1], dtype=np.bool_)
        prompt = np.array(known[:length], dtype=np.int64)
        # An image's placeholder may lie outside the vocabulary.
        bits[prompt[(prompt >= 0) & (prompt < len(bits))]] = True
        self._prompts[slot].copy_(send(np.packbits(bits, bitorder="little"), device))
        if answer := known[length : length + LONGEST]:
            self._answers[slot, : len(answer)].copy_(send(np.array(answer, np.int32), device))

    def record(self, picks: Tensor, schedule: Schedule, run: Run) -> None:
        layout = schedule.slots, schedule.starts, schedule.positions, schedule.token_ids
        run(note_tokens, picks, *layout, self._table.on_device, self._answers)

    def guide_pools(
        self, keys: Tensor, places: Tensor, flags: Tensor, run: Run
    ) -> tuple[Tensor, Tensor]:
        """`flags` are a `Vocabulary`'s."""
        known = self._table.on_device, self._prompts, self._answers, flags, self.evidence.rows
        return run(ground_rows, keys, places, *known)


def note_tokens(
    picks: Tensor,
    slots: Tensor,
    starts: Tensor,
    positions: Tensor,
    token_ids: Tensor,
    table: Tensor,
    answers: Tensor,
) -> None:
    tokens, slots, positions = ring.picked(picks, slots, starts, positions)
    places = positions - table[slots, PROMPT_LENGTH].long()
    places = places.where((places >= 0) & (places < LONGEST), LONGEST)
    answers.index_put_((slots, places), token_ids[tokens].int())


def ground_rows(
    keys: Tensor,
    places: Tensor,
    table: Tensor,
    prompts: Tensor,
    answers: Tensor,
    flags: Tensor,
    evidence: Tensor,
) -> tuple[Tensor, Tensor]:
    ids, current = pool.unpack(keys)
    params = table[places[:, 0]]
    slots, positions = places.split(1, dim=1)
    answer = Answer(
        answers[places[:, 0], :LONGEST],
        positions + 1 - params[:, PROMPT_LENGTH, None].long(),
        params[:, CONSTRAINED, None] > 0,
    )
    in_prompt = (prompts[slots, ids >> 3] >> (ids & 7)) & 1 == 1
    facts = facts_of(ids, evidence[slots, ids], in_prompt, answer, flags)
    return ids, ground_pool(current, facts, params)

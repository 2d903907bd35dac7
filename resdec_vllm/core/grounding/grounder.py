"""The grounded method's share of a decoder.

A grounded request has no window, so its cells of the history hold its answer's opening, and one
more cell takes every other position. Its answer's tokens lie in a ring of their own, by position:
rejected drafts are overwritten, and a slot's earlier request lies outside the answer.
"""

import torch
from torch import Tensor

from resdec_vllm.core import pool
from resdec_vllm.core.grounding.evidence import Evidence
from resdec_vllm.core.grounding.step import OPENING, RECALLED, ground_pool, movable_words
from resdec_vllm.core.history import ring
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import PROMPT_LENGTH, SlotTable
from resdec_vllm.core.stages import Run


class Grounder:
    def __init__(self, table: SlotTable, history: History, evidence: Evidence, kinds: Tensor):
        """`kinds` is from `words.token_kinds`."""
        self._table, self._history, self.evidence = table, history, evidence
        self.kinds = kinds.to(history.device)
        length = RECALLED + history.rows_per_request
        self._said = torch.zeros(len(table), length, dtype=torch.int32, device=history.device)
        self.reserved_bytes = evidence.rows.nbytes + self._said.nbytes + self.kinds.nbytes

    def claim(self, picks: Tensor, schedule: Schedule, run: Run) -> tuple[Tensor, Tensor]:
        layout = schedule.slots, schedule.starts, schedule.positions, schedule.token_ids
        cells = self._history.tags.shape[1]
        return run(claim_answer, picks, *layout, self._table.on_device, self._said, cells)

    def guide_pools(
        self, keys: Tensor, places: Tensor, outputs: Outputs, run: Run
    ) -> tuple[Tensor, Tensor]:
        known = self._table.on_device, self._said, self.kinds, self.evidence.rows
        ids, current, params, cells, wanted, needed, *facts = run(
            prepare_grounded, keys, places, *known, self._history.tags.shape[1]
        )
        raw = self._history.read(cells, wanted, needed, outputs, run)
        return ids, run(ground_pool, current, raw, *facts, params)


def claim_answer(
    picks: Tensor,
    slots: Tensor,
    starts: Tensor,
    positions: Tensor,
    token_ids: Tensor,
    table: Tensor,
    said: Tensor,
    cells_per_slot: int,
) -> tuple[Tensor, Tensor]:
    """Note each picked token as said. Returns the tokens and their cells."""
    tokens, slots, positions = ring.picked(picks, slots, starts, positions)
    # One flat index: Inductor writes C++ that does not compile if a store shares a load's index.
    places = slots * said.shape[1] + positions % said.shape[1]
    said.view(-1).index_put_((places,), token_ids[tokens].int())
    answered = _answered(positions, table[slots])
    cells = answered.where((answered >= 0) & (answered < OPENING), OPENING)
    return tokens, slots * cells_per_slot + cells


def prepare_grounded(
    keys: Tensor,
    places: Tensor,
    table: Tensor,
    said: Tensor,
    kinds: Tensor,
    evidence: Tensor,
    cells_per_slot: int,
) -> tuple[Tensor, ...]:
    """Each row's pool and parameters, what it needs from the history, and then its `Facts`."""
    ids, current = pool.unpack(keys)
    slots, positions = places.unbind(1)
    params = table[slots]
    answered = _answered(positions, params)[:, None]
    ages = (positions[:, None] - torch.arange(said.shape[1], device=keys.device)) % said.shape[1]
    recent = said[slots].where(ages < answered.clamp_max(RECALLED), -1)
    # A padding draft's id, or a placeholder's, may lie outside the vocabulary.
    previous = said[slots, positions % said.shape[1]].clamp(0, len(kinds) - 1)
    movable = movable_words(current, kinds[ids], kinds[previous][:, None], answered, params)
    unsaid = ~(ids.int()[:, :, None] == recent[:, None]).any(dim=2)

    cells = slots[:, None] * cells_per_slot + torch.arange(OPENING + 1, device=keys.device)
    needed = movable.any(dim=1)
    wanted = ids.where(needed[:, None], 0)
    facts = movable, evidence[slots[:, None], ids].float(), unsaid
    return ids, current, params, cells, wanted, needed, *facts


def _answered(positions: Tensor, params: Tensor) -> Tensor:
    """How many tokens the answer has, up to and with each position."""
    return positions + 1 - params[:, PROMPT_LENGTH].long()

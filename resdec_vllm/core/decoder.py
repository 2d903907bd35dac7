"""Both methods for a changing batch of requests: record every forward pass, guide every draw.

Nothing here waits for a value from a GPU. Sizes come from what the host already knows, as upper
bounds where it does not know exactly.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from resdec_vllm.core import plan, pool, step, trade
from resdec_vllm.core.grounding.grounder import Grounder
from resdec_vllm.core.grounding.step import working_bytes as grounded_bytes
from resdec_vllm.core.history import ring
from resdec_vllm.core.history.ring import History, Outputs
from resdec_vllm.core.schedule import Schedule
from resdec_vllm.core.slots import HostIndex, SlotTable
from resdec_vllm.core.stages import Run, plainly
from resdec_vllm.core.tally import Tally, note_rows
from resdec_vllm.core.vocabulary import Vocabulary

# A pass's token ids, their guided logits and, for ResDec, the length of each row's window.
Guided = tuple[Tensor, ...]
# From a pass's pool keys and places.
GuidePools = Callable[[Tensor, Tensor, plan.Size, Outputs], Guided]


class Decoder:
    """A row whose head is one token draws it whatever its logit, so that logit is not shifted.

    `shifts_lone_tokens` is for a caller that shows the logits themselves. Grounded requests need a
    `grounder`. They and constrained requests need a `vocabulary`.
    """

    def __init__(
        self,
        table: SlotTable,
        history: History,
        shifts_lone_tokens: bool = False,
        grounder: Grounder | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> None:
        self.vocabulary = vocabulary.to(history.device) if vocabulary else None
        self.table, self.history, self.grounder = table, history, grounder
        self.sizes = plan.sizes_up_to(history.window, grounded=grounder is not None)
        self._shifts_lone_tokens = shifts_lone_tokens
        self._ages = {
            count: torch.arange(count - 1, -1, -1, device=history.device)
            for count in plan.POSITIONS
        }
        self._writes: list[plan.Write] = []
        self._passes: list[plan.Pass] = []
        self._writes_for: object = None
        self._passes_for: object = None
        # What `fusion` replaces.
        self.run: Run = plainly
        self.rows_per_pass = plan.plain_rows(history.device)
        self.replay: GuidePools | None = None

    @property
    def is_fused(self) -> bool:
        return self.run is not plainly

    def working_bytes(self, vocab: int) -> int:
        """No less than the temporaries of any step: a full batch, the largest window and pool."""
        history, fused = self.history, self.is_fused
        needs = [history.write_bytes()]
        for size in self.sizes:
            rows = max(self.most_rows(size), history.rows_per_request)
            needs.append(trade.working_bytes(rows))
            if size.grounded:
                needs.append(grounded_bytes(rows, size.candidates))
            reading = history.read_bytes(rows * size.positions, fused)
            needs.append(step.working_bytes(rows, size.positions, size.candidates) + reading)
            needs.append(pool.working_bytes(rows, vocab, size.candidates, fused))
        return max(needs)

    def most_rows(self, size: plan.Size) -> int:
        """In one pass, unless a single request has more."""
        all_rows = len(self.table) * self.history.rows_per_request
        return min(all_rows, plan.rows_per_pass(size.candidates, self.rows_per_pass))

    def record(self, outputs: Outputs, schedule: Schedule, tally: Tally | None = None) -> None:
        """Keep each opted-in request's newest positions."""
        if tally:
            tally.start()
        table, history = self.table, self.history
        slots, starts, positions, _, host_slots, lengths, prompts, _ = schedule
        # Most steps have the batch of the one before.
        batch = table.version, host_slots.tobytes(), lengths.tobytes(), prompts.tobytes()
        if batch != self._writes_for:
            self._writes = plan.plan_writes(table, history, schedule)
            self._writes_for = batch
            if table.any_opted_in(host_slots) and (newly_taken := table.upload()) is not None:
                history.forget(newly_taken)
        for picks, in_prompt, grounded in self._writes:
            if grounded:
                assert self.grounder is not None
                self.grounder.record(picks, schedule, self.run)
            else:
                tokens, cells = self.run(ring.claim, picks, slots, starts, positions, history.tags)
                history.store(cells, outputs, tokens, in_prompt, self.run)
            if tally:
                tally.lap(grounded)

    def guide(
        self,
        logits: Tensor,
        slots: Tensor,
        positions: Tensor,
        host_slots: HostIndex,
        outputs: Outputs,
        tally: Tally | None = None,
    ) -> None:
        """Guide the opted-in rows of float32 `logits` in place, once `outputs` are recorded.

        `slots` and `positions` have an entry for each row, `host_slots` for each request.
        """
        if tally:
            tally.start()
        run, drafts = self.run, logits.shape[0] - len(host_slots)
        rows_each = self.history.rows_per_request if drafts else 1
        batch = self.table.version, host_slots.tobytes(), rows_each, self.rows_per_pass
        if batch != self._passes_for:
            self._passes = plan.plan_passes(self.table, host_slots, self.rows_per_pass, rows_each)
            self._passes_for = batch
        for rows, their_slots, size, span, constrained in self._passes:
            if drafts:
                rows = _rows_of(their_slots, slots, min(len(rows) + drafts, len(rows) * rows_each))
            # Fused stages pick rows for nothing. Plain ones copy them, unless a view will do.
            as_view = span is not None and not drafts and not self.is_fused
            source, picked = (logits[span], None) if as_view else (logits, rows)
            keys = pool.top_keys(source, picked, size.candidates, run)
            places = run(places_of, rows, slots, positions)
            ids, guided, *windows = (self.replay or self.guide_pools)(keys, places, size, outputs)
            if constrained:
                assert self.vocabulary is not None
                ids, guided = (_first(each, trade.MOST_TOKENS) for each in (ids, guided))
                guided = run(trade.within_free_strings, logits, rows, ids, guided, *self.vocabulary)
            if constrained or size.grounded:
                run(trade.put, logits, rows, ids, guided)
            else:
                run(keep_only, source, picked, ids, guided)
            if tally:
                tally.add(run(note_rows, places, ids, guided, windows[0] if windows else None))
                tally.lap(size.grounded)

    def guide_pools(
        self, keys: Tensor, places: Tensor, size: plan.Size, outputs: Outputs
    ) -> Guided:
        """The part of a pass that no longer needs whole rows of logits."""
        run, history = self.run, self.history
        if size.grounded:
            assert self.grounder is not None
            assert self.vocabulary is not None
            return self.grounder.guide_pools(keys, places, self.vocabulary.flags, run)
        ids, current, params, cells, recorded, wanted, needed = run(
            prepare,
            keys,
            places,
            self._ages[size.positions],
            self.table.on_device,
            history.tags,
            self._shifts_lone_tokens,
        )
        raw = history.read(cells, wanted, needed, outputs, run)
        return ids, *run(step.guide_pool, current, raw, recorded, params)


def places_of(rows: Tensor, slots: Tensor, positions: Tensor) -> Tensor:
    return torch.stack([slots[rows].long(), positions[rows].long()], dim=1)


def prepare(
    keys: Tensor, places: Tensor, ages: Tensor, table: Tensor, tags: Tensor, always: bool
) -> tuple[Tensor, ...]:
    """Each row's pool and parameters, and what it needs from the history."""
    ids, current = pool.unpack(keys)
    slots, positions = places.unbind(1)
    params = table[slots]
    cells, recorded = ring.find(slots, positions[:, None] - ages, tags)
    needed = step.has_a_choice(current, params) | always
    # Where a row cannot be left out, it asks for one token many times, which a cache then holds.
    wanted = ids.where(needed[:, None], 0)
    return ids, current, params, cells, recorded & needed[:, None], wanted, needed


def keep_only(logits: Tensor, rows: Tensor | None, ids: Tensor, guided: Tensor) -> None:
    if rows is None:
        logits.fill_(-math.inf).scatter_(1, ids, guided)
    else:
        logits.index_fill_(0, rows, -math.inf).index_put_((rows[:, None], ids), guided)


def _first(values: Tensor, count: int) -> Tensor:
    """A copy, because fused stages take no strides."""
    return values[:, :count].clone(memory_format=torch.contiguous_format)


def _rows_of(wanted: Tensor, slots: Tensor, count: int) -> Tensor:
    """`count` rows whose slot is one of `wanted`; the first is repeated if there are fewer."""
    mask = (slots[:, None] == wanted).any(dim=1)
    found = torch.nonzero_static(mask, size=count, fill_value=0).squeeze(1)
    return found.maximum(found[:1])

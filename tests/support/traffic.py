"""A decoder driven as an engine drives it, and held to the reference. Needs no pytest."""

import math
import random
from collections import Counter
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace

import numpy as np
import torch

from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.runtime.stats import StepStats
from tests.support import reference
from tests.support.batches import KEY_END, SPELLER, THE_IMAGE, admit, forward_pass
from tests.support.grounded_reference import Sequence, under_constraint

CHOICES = [
    None,
    ResDec(),
    ResDec(1, 0, 16, 512),
    ResDec(0.2, 0.5, 1, 2),
    ResDec(0.7, 0.01, 3, 40),
    ResDec(0.4, 0.3, 9, 129),
]
BOTH = [None, ResDec(), Grounded(), Grounded(1, 0, 3), Grounded(0.5, 0.3, 0)]


def coarse(*shape):
    """Products of these sum exactly in any order, so every kernel must round them alike."""
    return (torch.randn(*shape) * 32).round() / 32


@dataclass
class Request:
    params: ResDec | Grounded | None
    states: torch.Tensor
    prompt_length: int = 0
    images: list[int] = field(default_factory=list)
    tokens: list[int] = field(default_factory=list)
    rejected: list[int] = field(default_factory=list)
    known: int = 0  # the prompt, and the answer that it resumes with
    constrained: bool = False


def arrive(decoder, slot, params, hidden, chance):
    request = Request(params, torch.empty(0, hidden))
    request.constrained = decoder.worker.vocabulary is not None and chance.random() < 0.3
    if not isinstance(params, Grounded):
        admit(decoder, slot, params, request.constrained)
        return request
    request.prompt_length = length = chance.choice([1, 3, 33])
    request.images = sorted(chance.sample(range(length), chance.randint(1, length)))
    request.known = length + chance.choice([0, 2, 5, 5, 510, 700])
    write(request, request.known, len(decoder.worker.vocabulary.flags), chance)
    admit(
        decoder, slot, params, request.constrained, length, request.tokens, np.array(request.images)
    )
    return request


def write(request, count, vocab, chance):
    """Most answers begin as descriptions, and few tokens stop one."""
    for _ in range(count):
        place = len(request.tokens) - request.prompt_length
        if place in (0, 1) and chance.random() < 0.95:
            request.tokens.append(THE_IMAGE[place])
        elif place < 20 and chance.random() < 0.03:
            request.tokens.append(chance.choice([*SPELLER.RARE]))
        else:
            request.tokens.append(chance.randrange(vocab))


def tempt(row, request, position):
    """Lift tokens that are just inside and just outside the answer, and some other words."""
    edges = request.prompt_length - 1, request.prompt_length
    near = [at for at in (*edges, position, position + 1) if 0 <= at < len(request.tokens)]
    tokens = [request.tokens[at] for at in near] + request.rejected[-2:]
    tokens = [*{*tokens, *range(200, 260, 5)}]
    row[tokens] = row.max() + coarse(len(tokens)) / 2


def assert_grounded(found, current, request, position, weight):
    """Returns whether any word moved. A 16-bit model's evidence is kept in 16 bits."""
    raw = (
        request.states[: request.prompt_length].to(weight.dtype).double() @ weight.cpu().double().T
    ).to(weight.dtype)
    kept_as = torch.float32 if weight.dtype == torch.float32 else torch.float16
    known = request.tokens, request.prompt_length, request.images, SPELLER, request.constrained
    expected = Sequence(raw, *known, kept_as).guide(position, current, **asdict(request.params))
    assert torch.equal(found.double(), expected)
    return not torch.equal(found, current)


def assert_counted(stats, drawn, drawn_rows):
    """`drawn_rows` has a method, whether the best token changed, and bounds on the window."""
    stats.finish(torch.tensor(drawn))
    stats.count_into(tokens := Counter())
    found = Counter((method, changed) for method, changed, _ in tokens.elements())
    assert found == Counter((method, changed) for method, changed, _ in drawn_rows)
    windows = sorted(window for *_, window in tokens.elements())
    least, most = (sorted(bounds[end] for *_, bounds in drawn_rows) for end in (0, 1))
    assert all(a <= b <= c for a, b, c in zip(least, windows, most, strict=True))
    assert all(stats.seconds()[method] > 0 for method, _ in found)


def assert_exact_under_traffic(
    decoder,
    weight,
    steps,
    *,
    width=None,
    choices=CHOICES,
    shifts_lone=False,
    guard=nullcontext,
):
    """Random chunks, batch sizes and orders, rejected drafts, masks, padding and reuse of slots."""
    torch.manual_seed(steps)
    chance = random.Random(steps)
    table, drafts = decoder.table, decoder.worker.rows_per_request - 1
    hidden, exact_weight = weight.shape[1], weight.cpu().double()
    running, slots, guided_rows, moved_rows, traded_rows = {}, [0], 0, 0, 0
    for _ in range(steps):
        decoding_only, same_batch = chance.random() < 0.5, chance.random() < 0.3
        if not same_batch:
            slots = chance.sample(range(len(table)), chance.randint(1, len(table)))
        spans, rows, draws = [], [], []
        for slot in slots:
            if slot not in running or chance.random() < 0.1:
                running[slot] = arrive(decoder, slot, chance.choice(choices), hidden, chance)
            request, guesses = running[slot], 0 if decoding_only else chance.randint(0, drafts)
            start = len(request.states)
            end = start + (1 if decoding_only else chance.choice([1, 1, 4, 30])) + guesses
            if start < request.known:
                guesses, end = 0, min(request.known, start + chance.choice([20, 400, 800]))
            elif request.images:
                end = start + 1 + guesses
                write(request, end - start, len(weight), chance)
            request.states = torch.cat([request.states, coarse(end - start, hidden)])
            spans.append(range(start, end))
            rows += [(slot, position) for position in range(end - guesses - 1, end)]
            draws.append(1 + guesses)

        states = [running[s].states[span.start :] for s, span in zip(slots, spans, strict=True)]
        states = torch.cat([*states, torch.full((3, hidden), math.nan)]).to(weight)
        outputs, schedule = forward_pass(states, weight, slots, spans, draws)
        # With adaptive drafts the host knows only an upper bound.
        in_prompt = schedule.host_positions < [running[slot].known for slot in slots]
        ids = [running[s].tokens or [0] * span.stop for s, span in zip(slots, spans, strict=True)]
        tokens = [theirs[at] for theirs, span in zip(ids, spans, strict=True) for at in span]
        schedule = schedule._replace(
            token_ids=schedule.token_ids.new_tensor([*tokens, 0, 0, 0]),
            host_lengths=schedule.host_lengths + (chance.random() < 0.2) * ~in_prompt,
            host_in_prompt=np.where(
                [bool(running[s].images) for s in slots], in_prompt, schedule.host_in_prompt
            ),
        )
        current = outputs.logits.float().cpu() + coarse(*outputs.logits.shape)
        for (slot, position), row in zip(rows, current, strict=True):
            if running[slot].images:
                tempt(row, running[slot], position)
            if running[slot].constrained and chance.random() < 0.8:
                row[KEY_END] = -math.inf
        current[torch.rand_like(current) < chance.choice([0, 0, 0.995])] = -math.inf
        guided = current.to(weight.device, copy=True)
        row_slots, positions = torch.tensor(rows).T.contiguous().to(weight.device)
        stats, outcomes = StepStats(np.array(slots), weight.device, timed=True), {}
        with guard():
            decoder.read_prompts(states, schedule)
            decoder.record(outputs, schedule, stats)
            decoder.guide(guided, row_slots, positions, np.array(slots), outputs, stats)

        for (slot, position), before, after in zip(rows, current, guided.cpu(), strict=True):
            params = running[slot].params
            if params is None:
                assert torch.equal(after, before)
                continue
            guided_rows += 1
            if position + 1 < running[slot].known:
                continue  # An engine draws nothing in the middle of a prompt.
            changed = bool(after.argmax() != before.argmax())
            outcomes[slot, position] = params.name, changed, (0, 0)
            if running[slot].images:
                moved_rows += assert_grounded(after, before, running[slot], position, weight)
                continue
            past = running[slot].states[: position + 1][-17:].to(weight.dtype).double()
            raw = (past @ exact_weight.T).to(weight.dtype)
            if after.isfinite().sum() == 1 and not shifts_lone:
                params = replace(params, alpha=0)
            if running[slot].constrained:
                free = reference.guide(raw, before, width=width, **asdict(params))
                assert torch.equal(after.double(), under_constraint(SPELLER, before, free))
                traded_rows += not torch.equal(after, before)
            else:
                reference.assert_agrees(after, raw, before, width=width, **asdict(params))
            least, most = reference.window_bounds(raw, before, width=width, **asdict(params))
            outcomes[slot, position] = params.name, changed, (least, 16 if shifts_lone else most)
        drawn, drawn_rows = [], []
        for slot in slots:
            theirs = [position for owner, position in rows if owner == slot]
            accepted, request = chance.choice(theirs), running[slot]
            kept = [(slot, at) for at in theirs if request.known - 1 <= at <= accepted]
            drawn.append(len(kept))
            drawn_rows += [outcomes[row] for row in kept if request.params]
            request.states = request.states[: accepted + 1]
            if accepted + 1 >= request.known:
                request.rejected += request.tokens[accepted + 1 :]
                request.tokens = request.tokens[: accepted + 1]
        assert_counted(stats, drawn, drawn_rows)
    assert guided_rows >= steps / 2
    assert (moved_rows >= steps / 10 and traded_rows) or choices is not BOTH

"""What an answer should be, by transformers and the float64 reference."""

import math

import torch

from tests.support import reference


def params_of(decoding):
    """The reference's arguments for a `decoding` value, or None for standard decoding."""
    if decoding in (None, "standard"):
        return None
    return {} if decoding == "resdec" else {k: v for k, v in decoding.items() if k != "method"}


def expected_rows(logits, answer_length, decoding, adjust=lambda row, step: row):
    """The row to draw each token from. `logits` covers the prompt and all but the last token."""
    params = params_of(decoding)
    for step, end in enumerate(range(len(logits) - answer_length + 1, len(logits) + 1)):
        current = adjust(logits[end - 1], step)
        yield current if params is None else reference.guide(logits[:end], current, **params)


def greedy_tokens(*args):
    return [int(row.argmax()) for row in expected_rows(*args)]


def is_changed(logits, answer, decoding):
    """Asserts that every token is the oracle's. Returns whether ResDec made a difference."""
    assert answer == greedy_tokens(logits, len(answer), decoding), decoding
    return answer != greedy_tokens(logits, len(answer), None)


def steps_of(logits, answer, decoding):
    """For each token of a greedy answer: whether ResDec changed it, and its window's bounds."""
    ends = range(len(logits) - len(answer) + 1, len(logits) + 1)
    params = params_of(decoding)
    return [
        (token != logits[end - 1].argmax().item(), *reference.window_bounds(logits[:end], **params))
        for end, token in zip(ends, answer, strict=True)
    ]


def log_probabilities(logits, answer, decoding, **sampler):
    rows = expected_rows(logits, len(answer), decoding)
    return [float(_distribution(row, **sampler)[t]) for t, row in zip(answer, rows, strict=True)]


def _distribution(row, temperature=1, min_p=0, top_k=None, top_p=None):
    ranked = (row / temperature).sort(descending=True)
    values = ranked.values.clone()
    values[(values - values[0]).exp() < min_p] = -math.inf
    if top_k:
        values[top_k:] = -math.inf
    if top_p:
        p = values.softmax(0)
        values[p.cumsum(0) - p >= top_p] = -math.inf
    return torch.empty_like(values).scatter(0, ranked.indices, values.log_softmax(0))

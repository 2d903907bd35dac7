"""docs/algorithm.md, line by line, in float64. Shares no code with the package."""

import math

import torch


def jsd(p, q):
    m = (p + q) / 2
    return sum(float((torch.xlogy(x, x) - torch.xlogy(x, m)).sum()) for x in (p, q)) / 2


def outcomes(raw, current=None, **params):
    return [row for row, _ in outcomes_and_windows(raw, current, **params)]


def window_bounds(raw, current=None, **params):
    """The fewest and the most past positions that went into a row. A lone token needs none."""
    pairs = outcomes_and_windows(raw, current, **params)
    lengths = [length * (int(row.isfinite().sum()) > 1) for row, length in pairs]
    return min(lengths), max(lengths)


def outcomes_and_windows(
    raw, current=None, *, alpha=0.5, beta=0.1, window=8, candidates=128, width=None
):
    """The guided row for `raw` [T, V], then the rows of valleys too close for float32 to call.

    With `width`, past rows are what the compact history keeps of them.
    """
    raw = raw[-window - 1 :].double()
    if width:
        raw = torch.cat([raw[:-1].maximum(raw[:-1].topk(width).values[:, -1:]), raw[-1:]])
    current = raw[-1] if current is None else current.double()
    ranked = current.sort(descending=True, stable=True)
    best = ranked.indices[:candidates]
    pool = best[current[best].isfinite()]
    if len(pool) == 0:
        row = torch.full_like(current, -math.inf)
        row[best] = current[best]
        return [(row, 0)]

    history = []
    for past in raw[:-1, pool]:
        history = [*history, past] if past.isfinite().all() else []

    shifts = [(torch.zeros(len(pool), dtype=torch.float64), 0)]
    if history and len(pool) > 1:
        p = [past.softmax(0) for past in history]
        curve = [jsd(p[i], p[i + 1]) for i in range(len(p) - 1)] or [0.0]
        lowest = min(curve)
        close = [i for i, value in enumerate(curve) if value <= lowest * (1 + 1e-5) + 1e-12]
        shifts = []
        for valley in [curve.index(lowest), *close]:
            delta = history[valley:]
            confidence = [-past.log_softmax(0).mean() for past in delta]
            residual = sum(c * past for c, past in zip(confidence, delta, strict=True))
            shifts.append((alpha * (residual / sum(confidence) - raw[-1, pool]), len(delta)))

    keep = current[pool] - current[pool].max() >= (math.log(beta) if beta else -math.inf)
    rows = []
    for shift, length in shifts:
        row = torch.full_like(current, -math.inf)
        row[pool[keep]] = (current[pool] + shift)[keep]
        rows.append((row, length))
    return rows


def guide(raw, current=None, **params):
    return outcomes(raw, current, **params)[0]


def assert_agrees(found, raw, current=None, **params):
    """Every entry agrees to float32's precision at the size of these logits."""
    size = float(raw.float().nan_to_num(0, 0, 0).abs().max())
    tolerance = {"rtol": 1e-5, "atol": 1e-5 * max(size, 1), "equal_nan": True}
    expected = outcomes(raw, current, **params)
    if not any(torch.allclose(found.double(), row, **tolerance) for row in expected):
        torch.testing.assert_close(found.double(), expected[0], **tolerance)

"""The Prometheus series of an API process. No label's value comes from a request."""

import asyncio
from collections.abc import Iterable
from functools import cache
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from resdec_vllm.methods import METHODS
from resdec_vllm.methods.resdec import MAX_WINDOW
from resdec_vllm.serving.decoding import DecodingError, Reason, choices

_UNKNOWN = "unknown"
_STEP_SECONDS = [round(first * 10.0**power, 6) for power in range(-5, 0) for first in (2.5, 5, 10)]
# A histogram takes one value at a time, and streams must not wait for all of a report.
_VALUES_AT_ONCE = 500


def _counters(name: str, meaning: str, methods: Iterable[str]) -> dict[str, Counter]:
    """Every series starts at zero, or `rate` would miss its first rise."""
    counter = Counter(f"resdec_{name}", meaning, ["method"])
    return {method: counter.labels(method) for method in methods}


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    # Several API processes each set the same value, which is not to be summed or repeated.
    return Gauge(f"resdec_{name}", meaning, labels, multiprocess_mode="mostrecent")


class Metrics:
    def __init__(self) -> None:
        self.requests = _counters("requests", "Requests that were answered in full.", choices())
        self.tokens = _counters("tokens", "Tokens that were sent to clients.", choices())
        self._guided = _counters("tokens_guided", "Tokens drawn from guided logits.", METHODS)
        self._changed = _counters(
            "tokens_changed", "Guided tokens at which the best token was another.", METHODS
        )
        self._rejected = Counter(
            "resdec_requests_rejected", "Requests that the plugin refused.", ["method", "reason"]
        )
        for method in *choices(), _UNKNOWN:
            for reason in get_args(Reason):
                self._rejected.labels(method, reason)
        self._windows = Histogram(
            "resdec_window_length",
            "Past positions that were aggregated for a token.",
            ["method"],
            buckets=range(1, MAX_WINDOW + 1),
        )
        for method, kind in METHODS.items():
            if kind().past_positions:
                self._windows.labels(method)
        steps = Histogram(
            "resdec_step_seconds",
            "A method's time in one step of the whole batch, for a sample of steps.",
            ["method"],
            buckets=_STEP_SECONDS,
        )
        self._steps = {method: steps.labels(method) for method in METHODS}
        self.available = _gauge("method_available", "1 if the server accepts a method.", "method")
        self._history = _gauge("history_bytes", "What a method reserves on each worker.", "method")
        self._fused = _gauge("step_fused", "1 if a method's step is compiled.", "method")
        self.build = _gauge(
            "build_info", "Always 1.", "version", "vllm_version", "default_method", "history"
        )

    def count_rejection(self, error: DecodingError) -> None:
        self._rejected.labels(error.method or _UNKNOWN, error.reason).inc()

    async def add_report(
        self,
        reserved: dict[str, int],
        fused: bool,
        tokens: Iterable[tuple[str, bool, int, int]],
        seconds: Iterable[tuple[str, float]],
    ) -> None:
        """From one engine's workers. The last two are what `runtime.stats.Stats` gives."""
        for method, size in reserved.items():
            self._history.labels(method).set(size)
            self._fused.labels(method).set(fused)
        for method, each in seconds:
            self._steps[method].observe(each)
        for method, changed, window, count in tokens:
            self._guided[method].inc(count)
            self._changed[method].inc(count * changed)
            while window and count > 0:
                histogram = self._windows.labels(method)
                for _ in range(min(count, _VALUES_AT_ONCE)):
                    histogram.observe(window)
                count -= _VALUES_AT_ONCE
                await asyncio.sleep(0)


@cache
def metrics() -> Metrics:
    """Made on first use, so that vLLM's other processes register nothing."""
    return Metrics()

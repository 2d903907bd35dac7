"""The Prometheus series of an API process. No label's value comes from a request."""

from functools import cache
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from resdec_vllm.core.params import MAX_WINDOW, GroundedParams, Params
from resdec_vllm.core.tally import Report
from resdec_vllm.decoding import DecodingError, MethodName, Reason

METHODS: tuple[str, ...] = get_args(MethodName)
_GUIDED = Params.method, GroundedParams.method
_UNKNOWN = "unknown"
_STEP_SECONDS = [round(first * 10.0**power, 6) for power in range(-5, 0) for first in (2.5, 5, 10)]


class _Lengths(Histogram):
    def observe_many(self, length: int, times: int) -> None:
        """`observe` takes one value, and a step has one for each of its tokens."""
        self._sum.inc(length * times)
        self._buckets[length - 1].inc(times)


def _counters(name: str, meaning: str, methods: tuple[str, ...]) -> dict[str, Counter]:
    """Every series starts at zero, or `rate` would miss its first rise."""
    counter = Counter(f"resdec_{name}", meaning, ["method"])
    return {method: counter.labels(method) for method in methods}


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    # Several API processes each set the same value, which is not to be summed or repeated.
    return Gauge(f"resdec_{name}", meaning, labels, multiprocess_mode="mostrecent")


class Metrics:
    def __init__(self) -> None:
        self.requests = _counters("requests", "Requests that were answered in full.", METHODS)
        self.tokens = _counters("tokens", "Tokens that were sent to clients.", METHODS)
        self._guided = _counters("tokens_guided", "Tokens drawn from guided logits.", _GUIDED)
        self._changed = _counters(
            "tokens_changed", "Guided tokens at which the best token was another.", _GUIDED
        )
        self._rejected = Counter(
            "resdec_requests_rejected", "Requests that the plugin refused.", ["method", "reason"]
        )
        for method in *METHODS, _UNKNOWN:
            for reason in get_args(Reason):
                self._rejected.labels(method, reason)
        self._windows = _Lengths(
            "resdec_window_length",
            "Past positions that were aggregated for a token.",
            ["method"],
            buckets=range(1, MAX_WINDOW + 1),
        ).labels(Params.method)
        steps = Histogram(
            "resdec_step_seconds",
            "A method's time in one step of the whole batch, for a sample of steps.",
            ["method"],
            buckets=_STEP_SECONDS,
        )
        self._steps = {method: steps.labels(method) for method in _GUIDED}
        self.available = _gauge("method_available", "1 if the server accepts a method.", "method")
        self.history = _gauge("history_bytes", "What a method reserves on each worker.", "method")
        self.fused = _gauge("step_fused", "1 if a method's step is compiled.", "method")
        self.build = _gauge(
            "build_info", "Always 1.", "version", "vllm_version", "default_method", "history"
        )

    def count_rejection(self, error: DecodingError) -> None:
        self._rejected.labels(error.method or _UNKNOWN, error.reason).inc()

    def count_step(self, report: Report) -> None:
        for method, changed, window, tokens in report.counts:
            self._guided[method].inc(tokens)
            if changed:
                self._changed[method].inc(tokens)
            if window:
                self._windows.observe_many(window, tokens)
        for method, seconds in report.seconds.items():
            self._steps[method].observe(seconds)


@cache
def metrics() -> Metrics:
    """Made on first use, so that vLLM's other processes register nothing."""
    return Metrics()

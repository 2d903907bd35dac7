"""The Prometheus series of an API process. No label's value comes from a request."""

import asyncio
from collections.abc import Iterable
from functools import cache
from typing import get_args

from prometheus_client import Counter, Gauge, Histogram

from resdec_vllm.methods import METHODS
from resdec_vllm.methods.resdec import MAX_WINDOW
from resdec_vllm.serving import verify
from resdec_vllm.serving.decoding import DecodingError, Reason, choices
from resdec_vllm.verification.results import Status, Verification

_UNKNOWN = "unknown"
_STEP_SECONDS = [round(first * 10.0**power, 6) for power in range(-5, 0) for first in (2.5, 5, 10)]
_VERIFY_SECONDS = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 60
# An answer that is checked for the metrics alone, after it was sent.
SAMPLE = "sample"
# A histogram takes one value at a time, and streams must not wait for all of a report.
_VALUES_AT_ONCE = 500


def _counters(name: str, meaning: str, methods: Iterable[str]) -> dict[str, Counter]:
    """Every series starts at zero, or `rate` would miss its first rise."""
    counter = Counter(f"resdec_{name}", meaning, ["method"])
    return {method: counter.labels(method) for method in methods}


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    # Several API processes each set the same value, which is not to be summed or repeated.
    return Gauge(f"resdec_{name}", meaning, labels, multiprocess_mode="mostrecent")


class VerifyMetrics:
    def __init__(self) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"resdec_verify_{name}", meaning, ["action", *labels])

        self._answers = counter("answers", "Answers that were to be checked.", "status")
        self._checked = counter("claims_checked", "Mentions of things that got a score.")
        self._flagged = counter("claims_flagged", "Mentions with a score below the threshold.")
        self._seconds = Histogram(
            "resdec_verify_seconds",
            "Time from an answer's last token to the end of its check.",
            ["action"],
            buckets=_VERIFY_SECONDS,
        )
        self.shed = self._answers.labels(SAMPLE, "shed")
        for action in "flag", "drop", SAMPLE:
            for each in self._checked, self._flagged, self._seconds:
                each.labels(action)
            for status in get_args(Status):
                self._answers.labels(action, status)

    def count(self, action: str, result: Verification, seconds: float) -> None:
        claims = result.all_claims()
        self._answers.labels(action, result.status).inc()
        self._checked.labels(action).inc(len(claims))
        self._flagged.labels(action).inc(sum(claim.flagged for claim in claims))
        self._seconds.labels(action).observe(seconds)


class Metrics:
    def __init__(self) -> None:
        self.verify = VerifyMetrics()
        self.requests = _counters("requests", "Requests that were answered in full.", choices())
        self.tokens = _counters("tokens", "Tokens that were sent to clients.", choices())
        self._guided = _counters("tokens_guided", "Tokens drawn from guided logits.", METHODS)
        self._changed = _counters(
            "tokens_changed", "Guided tokens at which the best token was another.", METHODS
        )
        self._rejected = Counter(
            "resdec_requests_rejected", "Requests that the plugin refused.", ["method", "reason"]
        )
        for method in *choices(), verify.FIELD, _UNKNOWN:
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
        is_verify = error.field.partition(".")[0] == verify.FIELD
        method = verify.FIELD if is_verify else error.method or _UNKNOWN
        self._rejected.labels(method, error.reason).inc()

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

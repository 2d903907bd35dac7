"""Running checks to their end: all probes in one batch, or each as soon as it is known."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from resdec_vllm.verification.check import Check
from resdec_vllm.verification.probes import Outcome, Probe
from resdec_vllm.verification.results import Verified


def verify_in_batch(
    checks: Sequence[Check],
    answers: Sequence[str],
    read: Callable[[list[list[Probe]]], list[list[Outcome]]],
) -> list[Verified]:
    """`read` takes the probes of each answer."""
    probes = [check.feed(answer, last=True) for check, answer in zip(checks, answers, strict=True)]
    for check, asked, outcomes in zip(checks, probes, read(probes), strict=True):
        for probe, outcome in zip(asked, outcomes, strict=True):
            check.settle(probe, outcome)
    return [Verified(content=check.take(), verification=check.result()) for check in checks]


class Asker:
    """Reads the probes of one request's answers, each once. Leaving it cancels the rest."""

    def __init__(self, read: Callable[[Probe], Awaitable[Outcome]]) -> None:
        self._read = read
        self._readings: dict[Probe, asyncio.Future[Outcome]] = {}

    def __enter__(self) -> "Asker":
        return self

    def __exit__(self, *_: object) -> None:
        for reading in self._readings.values():
            reading.cancel()

    def ask(self, check: Check, probes: Sequence[Probe], on_settled: Callable[[], None]) -> None:
        def settle(probe: Probe, is_shared: bool, reading: asyncio.Future[Outcome]) -> None:
            if not reading.cancelled():
                try:
                    check.settle(probe, reading.result(), is_shared)
                finally:
                    on_settled()

        for probe in probes:
            if not (is_shared := probe in self._readings):
                self._readings[probe] = asyncio.ensure_future(self._read(probe))
            self._readings[probe].add_done_callback(partial(settle, probe, is_shared))

    async def verify(self, check: Check, answer: str) -> Verified:
        # Tagging a long answer would hold up other requests' streams.
        probes = await asyncio.to_thread(check.feed, answer, True)
        settled = asyncio.Semaphore(0)
        self.ask(check, probes, settled.release)
        for _ in probes:
            await settled.acquire()
        return Verified(content=check.take(), verification=check.result())

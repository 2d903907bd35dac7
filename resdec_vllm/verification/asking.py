"""Running checks to their end: all probes in one batch, or each as soon as it is known."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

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

    def ask(self, probe: Probe) -> tuple[asyncio.Future[Outcome], bool]:
        """Its outcome to come, and whether another answer has asked for it already."""
        if not (is_shared := probe in self._readings):
            self._readings[probe] = asyncio.ensure_future(self._read(probe))
        return self._readings[probe], is_shared

    async def verify(self, check: Check, answer: str) -> Verified:
        # Tagging, and validating against a schema, would hold up other requests' streams.
        probes = await asyncio.to_thread(check.feed, answer, True)
        asked = [(probe, *self.ask(probe)) for probe in probes]
        read = [(probe, await reading, is_shared) for probe, reading, is_shared in asked]

        def finish() -> Verified:
            for each in read:
                check.settle(*each)
            return Verified(content=check.take(), verification=check.result())

        return await asyncio.to_thread(finish)

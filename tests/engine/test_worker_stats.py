"""A scrape when the engine is slow or failing, which a real server does not repeat on demand."""

import asyncio
from types import SimpleNamespace

import pytest
from prometheus_client import REGISTRY

from resdec_vllm.engine import worker_stats
from resdec_vllm.serving.metrics import metrics

REPORT = {"reserved": {}, "fused": True, "tokens": [("resdec", True, 3, 1234)], "seconds": []}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(worker_stats, "_SCRAPE_SECONDS", 0.05)
    monkeypatch.setattr(worker_stats, "_set_gauges", lambda config: None)
    monkeypatch.setattr(worker_stats, "why_unavailable", lambda config: None)


def engine_that(answers):
    core = SimpleNamespace(call_utility_all_async=answers)
    return SimpleNamespace(errored=False, vllm_config=None, engine_core=core)


def window_sum():
    metrics()
    return REGISTRY.get_sample_value("resdec_window_length_sum", {"method": "resdec"})


def test_counts_that_miss_a_scrape_come_once_in_the_next():
    async def scrapes():
        step_is_over, reports = asyncio.Event(), [REPORT]

        async def answer(*_):
            await step_is_over.wait()
            return [reports.pop() if reports else None]

        fetcher, engine, before = worker_stats._Fetcher(), engine_that(answer), window_sum()
        await asyncio.gather(fetcher.before_scrape(engine), fetcher.before_scrape(engine))
        assert window_sum() == before
        step_is_over.set()
        await asyncio.sleep(0.2)
        await fetcher.before_scrape(engine)
        assert window_sum() == before + 3 * 1234

    asyncio.run(scrapes())


def test_a_failing_engine_fails_no_scrape_and_is_asked_for_its_gauges_again():
    calls = []

    async def answer(_name, even_if_unused):
        calls.append(even_if_unused)
        return [None] if len(calls) > 1 else 1 / 0

    async def scrapes():
        fetcher = worker_stats._Fetcher()
        for _ in range(3):
            await fetcher.before_scrape(engine_that(answer))

    asyncio.run(scrapes())
    assert calls == [True, True, False]

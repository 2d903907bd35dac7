"""A real Prometheus, with deploy/'s configuration and dashboard, on a guarded server under load."""

import math

import pytest

from tests.engine.test_grounded import body
from tests.support import vision
from tests.support.programs import dashboard_queries, needs, prometheus
from tests.support.server import CLIENT, wait_for
from tests.support.tiny import CHAT, tokens_of

pytestmark = pytest.mark.xdist_group("grounded")
METHODS = ["resdec", "grounded", "standard"]


def test_a_request_with_no_field_counts_under_the_default(seeing):
    question = {"text": "?", "images": [vision.noise(40)]}
    with seeing.growth() as grown:
        answer = tokens_of(seeing.ask(CHAT, body(question, None, 40)))
        seeing.ask(CHAT, body({"text": "No image, so nothing is guided."}, None, 20))
    changed = vision.sequence(seeing.model, answer, **question).assert_greedy("grounded")
    assert grown("resdec_tokens_total", method="grounded") == 60
    unsent = grown("resdec_tokens_guided_total", method="grounded") - 40
    assert 0 <= unsent <= 4
    assert 0 < changed <= grown("resdec_tokens_changed_total") <= changed + unsent
    assert grown("resdec_window_length_count") == 0
    assert seeing.metric("resdec_build_info", default_method="grounded") == 1
    default = CLIENT.get(seeing.url + "/v1/decoding").json()["default"]
    assert default == {"method": "grounded", "alpha": 0.4, "beta": 0.03, "novelty": 2.5}


def test_a_request_that_the_engine_aborts_is_no_answer(seeing):
    with seeing.growth() as grown:
        long = body({"text": "?"}, "resdec", 100)
        with seeing.in_background(seeing.ask, CHAT, long) as running:
            wait_for(lambda: seeing.metric("vllm:num_requests_running"))
            seeing.ask("/pause?mode=abort", {})
        seeing.ask("/resume", {})
    reply = running.result()
    assert reply["choices"][0]["finish_reason"] == "abort"
    assert grown("resdec_requests_total") == 0
    assert grown("resdec_tokens_total") == reply["usage"]["completion_tokens"]


@needs("prometheus")
def test_every_panel_has_data_and_the_counters_are_the_clients(seeing, tmp_path):
    questions = [{"text": "?", "images": [vision.noise(50 + seed)]} for seed in range(6)]
    methods = METHODS * 2
    with prometheus(seeing, tmp_path) as query:

        def counters():
            names = "resdec_requests_total", "resdec_tokens_total"
            return [query(f'{name}{{method="{each}"}}')[0] for each in METHODS for name in names]

        before = counters()
        assert seeing.post(CHAT, body(questions[0], "?", 1)).status_code == 400
        replies = seeing.ask_at_once(CHAT, list(map(body, questions, methods, range(24, 30))))
        received = []
        for start in range(len(METHODS)):
            theirs = replies[start :: len(METHODS)]
            received += len(theirs), sum(len(tokens_of(reply)) for reply in theirs)
        wait_for(lambda: counters() == [sum(pair) for pair in zip(before, received, strict=True)])

        for title, each in dashboard_queries(job="resdec", __rate_interval="5m", __range="5m"):
            if title.startswith("Verify"):
                continue  # Their test has a model that answers yes or no.
            values = query(each)
            assert values, title
            assert all(map(math.isfinite, values)), title
            assert any(values) or title == "Requests in the engine", title
        assert query('ALERTS{alertname!="ResDecRequestsRejected"}') == []

"""Whatever a client puts in `decoding` or `vllm_xargs`, while other requests are being answered."""

import json
import math
from threading import Event

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tests.support.routes import ROUTES, TOKEN_ROUTE, request_for
from tests.support.server import CLIENT
from tests.support.tiny import mixed_requests

NAMES = ["method", "alpha", "beta", "window", "candidates"]
words = st.text(max_size=5) | st.sampled_from(
    ["resdec", "standard", "\ud800", "k" * 100_000, "0.5"]
)
extremes = [10**400, 2**63, 2**64, -(2**63) - 1, 1e308, 5e-324, 1e-60, -0.0, math.nan, math.inf]
scalars = st.none() | st.booleans() | st.integers(-1, 513) | st.sampled_from(extremes) | words
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3)
)
# Mostly acceptable, so that extreme values reach the engine too.
fractions = st.sampled_from([0, 1, -0.0, 5e-324, 1e-60, 1 - 1e-16])
options = st.fixed_dictionaries(
    {},
    optional={
        "alpha": fractions,
        "beta": fractions,
        "window": st.integers(1, 16),
        "candidates": st.integers(2, 512),
    },
)
noise = st.just({}) | st.dictionaries(st.sampled_from(NAMES) | words, values, max_size=2)
objects = st.builds(lambda good, bad: good | bad, options, noise)
flat = st.builds(
    lambda method, ours, others: (
        {"decoding": method} | {f"resdec_{k}": ours[k] for k in ours} | others
    ),
    st.just("resdec") | values,
    objects,
    st.dictionaries(words, values, max_size=1),
)
choices = (
    st.fixed_dictionaries({"decoding": objects | values})
    | st.fixed_dictionaries({"vllm_xargs": flat | values})
    | st.fixed_dictionaries({"decoding": objects | values, "vllm_xargs": flat | values})
)


@pytest.fixture(scope="module", autouse=True)
def bystanders(roomy):
    stop = Event()

    def keep_asking():
        while not stop.is_set():
            roomy.assert_exact(mixed_requests()[:3])

    with roomy.in_background(keep_asking):
        yield
        stop.set()


@pytest.mark.parametrize("route", ROUTES)
def test_each_gets_a_200_or_a_400(roomy, route):
    statuses = set()

    @settings(max_examples=60, suppress_health_check=list(HealthCheck))
    @given(choices, st.booleans())
    @example({"vllm_xargs": {"decoding": "resdec", "\ud800": "\ud800"}}, True)
    @example({"vllm_xargs": {"decoding": "resdec", "other": 10**400}}, True)
    @example({"vllm_xargs": {"kv_transfer_params": "x"}}, True)
    @example({"vllm_xargs": {"ec_transfer_params": [1], "kv_cache_report_mode": [1]}}, False)
    def check(fields, stream):
        one_token = {"max_tokens": 1, "max_output_tokens": 1}
        stream &= not route.endswith("/batch")
        response = roomy.post(route, request_for(route, **fields, **one_token, stream=stream))
        assert response.status_code in (200, 400), response.text[:500]
        if response.status_code == 200:
            assert '"error":{' not in response.text.replace(" ", ""), response.text[:500]
        statuses.add(response.status_code)

    check()
    assert statuses == {200, 400}


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(flat | values | st.fixed_dictionaries({"decoding": objects | values}))
@example({"decoding": "resdec", "other": "DEEP"})
def test_the_token_route_which_takes_nested_arguments(roomy, arguments):
    sampling = {"max_tokens": 1, "extra_args": arguments}
    content = json.dumps({"token_ids": [9, 8, 7], "sampling_params": sampling})
    content = content.replace('"DEEP"', "[" * 600 + "]" * 600)
    response = CLIENT.post(roomy.url + TOKEN_ROUTE, content=content)
    assert response.status_code in (200, 400), response.text[:500]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("field", ["decoding", "vllm_xargs"])
@pytest.mark.parametrize(
    "text",
    [
        *('{"decoding":' * depth + "1" + "}" * depth for depth in (300, 900, 100_000)),
        '{"resdec_window":' + "9" * 100_000 + "}",
        json.dumps({f"resdec_{i}": i for i in range(100_000)}),
    ],
    ids=["deep", "deeper", "deepest", "long number", "many keys"],
)
def test_oversized_values_get_a_400(roomy, route, field, text):
    content = json.dumps(request_for(route, **{field: "HERE"})).replace('"HERE"', text)
    response = CLIENT.post(roomy.url + route, content=content)
    assert response.status_code == 400
    assert len(response.text) < 2000

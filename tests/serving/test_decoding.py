import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resdec_vllm.methods.grounded import Grounded
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.serving.decoding import DecodingError, parse_field, parse_flat, to_flat


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, None),
        ("standard", None),
        ({"method": "standard"}, None),
        ("resdec", ResDec(0.5, 0.1, 8, 128)),
        ("grounded", Grounded(0.4, 0.03, 2.5)),
        ({"method": "grounded", "novelty": 0, "beta": 1}, Grounded(0.4, 1, 0)),
        ({}, ResDec(0.5, 0.1, 8, 128)),
        ({"alpha": 1, "beta": 0}, ResDec(1, 0, 8, 128)),
        ({"method": "resdec", "window": 16, "candidates": 512}, ResDec(0.5, 0.1, 16, 512)),
    ],
)
def test_accepted_values(value, expected):
    assert parse_field(value) == expected
    if expected:
        assert parse_flat(to_flat(expected) | {"someone_elses": 1}) == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("vcd", 'decoding must be "resdec", "grounded" or "standard", got "vcd"'),
        ({"novelty": 1}, 'decoding.novelty is only accepted with the method "grounded"'),
        (
            {"method": "grounded", "window": 2},
            'decoding.window is only accepted with the method "resdec"',
        ),
        (
            {"method": "grounded", "novelty": 6},
            "decoding.novelty must be a number from 0 to 5, got 6",
        ),
        (True, 'decoding must be "resdec", "grounded" or "standard", an object or null, got true'),
        (
            ["resdec"],
            'decoding must be "resdec", "grounded" or "standard", an object or null, got an array',
        ),
        ({"method": None}, 'decoding.method must be "resdec", "grounded" or "standard", got null'),
        ({"alpha": 1.01}, "decoding.alpha must be a number from 0 to 1, got 1.01"),
        ({"alpha": "0.5"}, 'decoding.alpha must be a number from 0 to 1, got "0.5"'),
        ({"alpha": True}, "decoding.alpha must be a number from 0 to 1, got true"),
        ({"beta": math.nan}, "decoding.beta must be a number from 0 to 1, got NaN"),
        ({"window": 17}, "decoding.window must be an integer from 1 to 16, got 17"),
        ({"window": 2.5}, "decoding.window must be an integer from 1 to 16, got 2.5"),
        ({"candidates": 1}, "decoding.candidates must be an integer from 2 to 512, got 1"),
        (
            {"method": "standard", "alpha": 0.5},
            'decoding.alpha is only accepted with the method "resdec" or "grounded"',
        ),
        (
            {"alhpa": 0.5},
            "decoding.alhpa is not a key; accepted: method, alpha, beta, window, candidates",
        ),
    ],
)
def test_an_error_names_the_field_and_what_it_accepts(value, message):
    with pytest.raises(DecodingError) as caught:
        parse_field(value)
    assert str(caught.value) == message
    assert caught.value.field == message.split()[0]


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"resdec_alpha": 0.2}, "resdec_alpha"),
        ({"decoding": "standard", "resdec_alpha": 0.2}, "resdec_alpha"),
        ({"decoding": "resdec", "resdec_window": 10**30}, "resdec_window"),
        ({"decoding": "resdec", "resdec_method": "standard"}, "resdec_method"),
        ({"decoding": "resdec", "resdec_gamma": 1}, "resdec_gamma"),
    ],
)
def test_flat_errors_use_the_flat_spelling(arguments, field):
    with pytest.raises(DecodingError) as caught:
        parse_flat(arguments)
    assert caught.value.field == field


awkward = st.text() | st.sampled_from(["\ud800", "x" * 5000, "resdec", "grounded", "standard"])
keys = st.sampled_from(["method", "alpha", "beta", "window", "candidates", "novelty"]) | awkward
scalars = st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | awkward


@settings(max_examples=400)
@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner)))
def test_any_json_is_accepted_for_the_engine_too_or_refused_briefly(value):
    try:
        params = parse_field(value)
    except DecodingError as error:
        message = str(error)
    else:
        assert params is None or parse_flat(json.loads(json.dumps(to_flat(params)))) == params
        return
    assert message.isascii()
    assert len(message) < 200

"""The `verify` field's values, and the keys that may be meant for it."""

import pytest

from resdec_vllm.serving.decoding import DecodingError
from resdec_vllm.serving.near_misses import refuse_near_misses
from resdec_vllm.serving.verify import parse_verify
from resdec_vllm.verification.options import Options


@pytest.mark.parametrize(
    ("value", "options"),
    [
        (None, None),
        ("drop", Options("drop")),
        ({}, Options("flag")),
        ({"action": "drop", "threshold": 0}, Options("drop", 0)),
    ],
)
def test_accepted(value, options):
    assert parse_verify(value) == options


@pytest.mark.parametrize(
    ("value", "field"),
    [
        (True, "verify"),
        ("Drop", "verify"),
        ({"action": None}, "verify.action"),
        ({"threshold": True}, "verify.threshold"),
        ({"threshold": float("nan")}, "verify.threshold"),
        ({"treshold": 0.5}, "verify.treshold"),
    ],
)
def test_an_error_names_the_field(value, field):
    with pytest.raises(DecodingError) as caught:
        parse_verify(value)
    assert caught.value.field == field


@pytest.mark.parametrize(
    "body",
    [
        {"Verify": "drop"},
        {"verfy": "flag"},
        {"verify_threshold": 0.5},
        {"verify": "drop", "threshold": 0.5},
        {"model_kwargs": {"verify": "drop"}},
    ],
)
def test_a_near_miss_is_refused(body):
    with pytest.raises(DecodingError, match="at the top level of a chat request"):
        refuse_near_misses(body, None, "vllm_xargs")


def test_someone_elses_keys_pass():
    body = {"ssl_verify": False, "http_options": {"verify": True}, "threshold": 0.5}
    assert refuse_near_misses(body, {"verify": 1}, "vllm_xargs") is None

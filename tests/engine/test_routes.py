"""Every way in over HTTP, in both spellings."""

import jsonschema
import pytest

from tests.support.routes import NEAR_MISSES, ROUTES, TOKEN_ROUTE, expected, request_for, text_from
from tests.support.server import CLIENT
from tests.support.tiny import CHAT, STRONG, tokens_of

FLAT = {"decoding": "resdec"} | {f"resdec_{key}": value for key, value in STRONG.items()}


@pytest.mark.parametrize("route", ROUTES)
def test_each_route_gives_the_oracles_text(roomy, route):
    guided, plain = (expected(roomy.model, each) for each in (STRONG, None))
    assert guided != plain
    assert text_from(roomy, route) == text_from(roomy, route, "standard") == plain
    assert text_from(roomy, route, STRONG) == guided
    assert text_from(roomy, route, vllm_xargs=FLAT | {"someone_elses": 1, "alpha": 2}) == guided
    assert text_from(roomy, route, STRONG, vllm_xargs=FLAT) == guided


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("decoding", "flat"),
    [
        ("standard", {"decoding": "resdec"}),
        ("resdec", {"decoding": "standard"}),
        ({"alpha": 0.3}, {"decoding": "resdec", "resdec_alpha": 0.25}),
        ("resdec", {"resdec_alpha": 0.25}),
    ],
)
def test_spellings_that_conflict_get_a_400(roomy, route, decoding, flat):
    response = roomy.post(route, request_for(route, decoding, vllm_xargs=flat, stream=True))
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith(("decoding", "resdec_alpha"))
    assert (response.json().get("type") == "error") is (route == "/v1/messages")


@pytest.mark.parametrize("route", ROUTES)
def test_a_near_miss_gets_a_400_that_says_what_to_write(roomy, route):
    for fields, advice in NEAR_MISSES:
        response = roomy.post(route, request_for(route, stream=True) | fields)
        assert response.status_code == 400, fields
        assert advice in response.json()["error"]["message"]
    assert roomy.post(f"{route}?decoding=resdec", request_for(route)).status_code == 400


@pytest.mark.parametrize(
    ("fields", "sampling"),
    [
        ({"Decoding": "resdec"}, {}),
        ({"extra_args": FLAT}, {}),
        ({}, {"decoding": "resdec"}),
        ({}, {"vllm_xargs": FLAT}),
        ({}, {"extra_args": {"decoding": "resdec", "alpha": 1}}),
    ],
)
def test_a_near_miss_on_the_token_route_is_told_that_routes_form(roomy, fields, sampling):
    response = roomy.post(TOKEN_ROUTE, {"token_ids": [9], "sampling_params": sampling} | fields)
    assert response.status_code == 400
    assert "... in sampling_params.extra_args" in response.json()["error"]["message"]


def test_a_rendered_request_carries_its_choice_to_the_token_route(roomy):
    rendered = roomy.ask(f"{CHAT}/render", request_for(CHAT, STRONG))
    answer = tokens_of(roomy.ask(TOKEN_ROUTE, rendered))
    assert roomy.is_changed(rendered["token_ids"], answer, STRONG)

    rendered["sampling_params"]["extra_args"]["resdec_window"] = 99
    assert roomy.post(TOKEN_ROUTE, rendered | {"stream": True}).status_code == 400


@pytest.mark.parametrize("route", ["/generative_scoring", TOKEN_ROUTE])
def test_a_route_that_would_drop_the_field_refuses_it(roomy, route):
    response = roomy.post(route, {"decoding": "resdec"})
    assert response.status_code == 400
    assert "not supported on this route" in response.json()["error"]["message"]


def test_counting_tokens_ignores_it(roomy):
    assert roomy.ask("/tokenize", request_for(CHAT, "?"))["count"] > 0


@pytest.mark.parametrize("route", sorted(ROUTES.keys() - {"/invocations"}))
def test_the_openapi_schema_describes_the_field(roomy, route):
    document = CLIENT.get(f"{roomy.url}/openapi.json").json()
    body = document["paths"][route]["post"]["requestBody"]["content"]["application/json"]["schema"]
    fields = document["components"]["schemas"][body["$ref"].split("/")[-1]]["properties"]
    validator = jsonschema.Draft202012Validator(fields["decoding"])
    assert all(map(validator.is_valid, ["resdec", "standard", None, STRONG]))
    assert all(map(validator.is_valid, ["grounded", {"method": "grounded", "novelty": 2}]))
    assert not any(map(validator.is_valid, ["vcd", 1, {"window": 17}, {"novelty": 1}]))

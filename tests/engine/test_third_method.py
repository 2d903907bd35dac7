"""A method from outside the package, fused and served beside the others."""

import pytest

from tests.support.server import CLIENT
from tests.support.tiny import COMPLETIONS, CROWD, completion, random_prompt, tokens_of
from tests.support.toy_method import expected_tokens

pytestmark = pytest.mark.xdist_group("compact")


def test_it_is_listed_and_its_limits_hold(compact):
    listed = CLIENT.get(compact.url + "/v1/decoding").json()["methods"]["runner_up"]
    bonus = {"type": "number", "default": 0.25, "minimum": 0, "maximum": 9}
    assert listed == {"available": True, "reason": None, "parameters": {"bonus": bonus}}
    refused = compact.post(COMPLETIONS, completion([9], {"method": "runner_up", "bonus": 10}))
    assert "decoding.bonus must be a number from 0 to 9, got 10" in refused.text


def test_each_request_gets_its_own_bonus_beside_resdec(compact):
    bonuses, prompts = (0, 0.25, 9), [random_prompt(length, seed=1) for length in CROWD[:3]]
    decodings = [{"method": "runner_up", "bonus": bonus} for bonus in bonuses]
    bodies = [*map(completion, prompts, decodings), completion([9, 8], "resdec")]
    with compact.growth() as grown:
        *replies, _ = compact.ask_at_once(COMPLETIONS, bodies)
    for prompt, bonus, reply in zip(prompts, bonuses, replies, strict=True):
        answer = tokens_of(reply)
        assert answer == expected_tokens(compact.logits(prompt, answer)[-len(answer) :], bonus)
    assert 8 <= grown("resdec_tokens_changed_total", method="runner_up") <= 24
    assert compact.metric("resdec_step_fused", method="runner_up") == 1

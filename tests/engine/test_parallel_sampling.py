"""`n` > 1: each choice has a history of its own."""

import pytest

from tests.support.oracle import log_probabilities
from tests.support.tiny import COMPLETIONS, STRONG, completion, random_prompt


def test_each_choice_is_drawn_from_its_own_guided_distribution(roomy):
    prompt = random_prompt(70, seed=0)
    choices_asked = roomy.counting("vllm:request_params_n_sum")
    body = completion(prompt, STRONG, n=4, temperature=1, seed=0, logprobs=0)
    choices = roomy.ask(COMPLETIONS, body)["choices"]
    assert choices_asked() == len({tuple(choice["token_ids"]) for choice in choices}) == 4
    for choice in choices:
        answer = choice["token_ids"]
        expected = log_probabilities(roomy.logits(prompt, answer), answer, STRONG)
        assert choice["logprobs"]["token_logprobs"] == pytest.approx(expected, abs=1e-3)

import re

from tests.support.tiny import COMPLETIONS, CROWD, STRONG, completion, mixed_requests, random_prompt

PREEMPTIONS = "vllm:num_preemptions_total"


def test_a_mixed_batch_that_outgrows_the_cache(cramped):
    preemptions = cramped.counting(PREEMPTIONS)
    cramped.assert_counted(mixed_requests(CROWD, max_tokens=60))
    assert preemptions() > 0


def test_a_resumed_request_reads_its_own_output_from_the_cache(cramped):
    # Three of these fill the cache in their third block, and one has to give way.
    prompts = [random_prompt(4, seed) for seed in range(3)]
    already_logged = len(cramped.log)
    preemptions = cramped.counting(PREEMPTIONS)
    # As one request, so that they start together.
    choices = cramped.ask(COMPLETIONS, completion(prompts, STRONG, max_tokens=70))["choices"]
    for prompt, choice in zip(prompts, choices, strict=True):
        assert cramped.is_changed(prompt, choice["token_ids"], STRONG)
    assert preemptions() == 1
    computed = sum(map(int, re.findall(r"(\d+) context tokens", cramped.log[already_logged:])))
    recomputed = computed - 3 * 4
    assert STRONG["window"] < recomputed < 64

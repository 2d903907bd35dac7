from tests.support.tiny import STRONG, completion, random_prompt


def test_prompts_shorter_than_the_window(roomy):
    lengths = [1, 2, 3, 8, 15, 16, 17]
    computed = roomy.counting("vllm:prompt_tokens_total")
    roomy.assert_exact([completion(random_prompt(n, seed=n), STRONG, 18) for n in lengths])
    assert computed() == sum(lengths)

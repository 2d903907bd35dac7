"""A seed fixes a sampled answer, whatever else the server is doing."""

from tests.support.tiny import COMPLETIONS, STRONG, completion, random_prompt, tokens_of


def test_the_same_answer_alone_and_when_preempted_in_a_crowd(cramped):
    bodies = [
        completion(random_prompt(30, seed=7), decoding, max_tokens=45, temperature=0.8, seed=seed)
        for decoding, seed in [(STRONG, 1), (STRONG, 2), ("resdec", 1), (None, 1)]
    ]
    alone = [tokens_of(cramped.ask(COMPLETIONS, body)) for body in bodies]
    assert len(set(map(tuple, alone))) == len(bodies)

    preemptions = cramped.counting("vllm:num_preemptions_total")
    assert list(map(tokens_of, cramped.ask_at_once(COMPLETIONS, bodies))) == alone
    assert preemptions() > 0

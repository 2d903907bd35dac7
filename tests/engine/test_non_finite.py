from tests.support.checkpoints import POISON
from tests.support.tiny import COMPLETIONS, STRONG, completion, mixed_requests


def test_a_row_of_nan_reaches_neither_its_neighbours_nor_its_successors(cramped):
    poisoned = completion([10, 11, POISON, 12], STRONG, max_tokens=100)
    # vLLM's own sign of NaN, which it cannot write as a logprob.
    probe = poisoned | {"max_tokens": 1, "logprobs": 0}
    assert "not JSON compliant" in cramped.post(COMPLETIONS, probe).text
    with cramped.started_stream(COMPLETIONS, poisoned):
        cramped.assert_exact(mixed_requests(max_tokens=6))
        assert cramped.metric("vllm:num_requests_running") >= 1
    cramped.ask_at_once(COMPLETIONS, [poisoned | {"max_tokens": 16}] * 4)
    cramped.assert_exact(mixed_requests([2, 1, 13, 4, 6, 3], max_tokens=6))

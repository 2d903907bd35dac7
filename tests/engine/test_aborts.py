"""Streams that are dropped, and the requests that inherit their slots."""

from contextlib import ExitStack

from tests.support.tiny import COMPLETIONS, STRONG, completion, mixed_requests, random_prompt

SLOTS, LENGTH = 4, 100


def test_the_next_request_in_a_slot_sees_none_of_its_history(cramped):
    generated = cramped.counting("vllm:generation_tokens_total")
    finished = cramped.counting("vllm:request_success_total", finished_reason="length")
    with ExitStack() as streams:
        for seed in range(SLOTS):
            body = completion(random_prompt(12, seed), STRONG, LENGTH)
            streams.enter_context(cramped.started_stream(COMPLETIONS, body))
        # All have started and none has finished, so they hold every slot.
        assert finished() == 0
    cramped.wait_until_idle()
    assert SLOTS <= generated() < SLOTS * LENGTH
    assert finished() == 0

    # These reach the positions that the slots held, and their windows start before position 0.
    cramped.assert_exact(mixed_requests([2, 1, 13, 4, 6, 3]))


def test_neighbours_of_an_aborted_stream_are_unchanged(cramped):
    finished = cramped.counting("vllm:request_success_total", finished_reason="length")
    bodies = [completion(random_prompt(5, seed), STRONG, max_tokens=40) for seed in range(2)]
    with cramped.in_background(cramped.assert_exact, bodies) as neighbours:
        aborted = 0
        while not neighbours.done():
            with cramped.started_stream(COMPLETIONS, completion([9, 8, 7], "resdec", LENGTH)):
                aborted += 1
    cramped.wait_until_idle()
    assert aborted > SLOTS
    assert finished() == len(bodies)

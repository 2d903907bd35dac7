import re

import pytest

from tests.support.tiny import CHUNK, STRONG, completion, mixed_requests, random_prompt


@pytest.mark.parametrize("last_chunk", [1, 2, 8, 16])
def test_a_boundary_inside_the_window(cramped, last_chunk):
    already_logged = len(cramped.log)
    prompt = random_prompt(2 * CHUNK + last_chunk, seed=last_chunk)
    cramped.assert_exact([completion(prompt, STRONG)])
    chunks = re.findall(r"1 context requests, (\d+) context tokens", cramped.log[already_logged:])
    assert list(map(int, chunks)) == [CHUNK, CHUNK, last_chunk]


def test_chunks_that_share_steps_with_other_requests_tokens(cramped):
    already_logged = len(cramped.log)
    cramped.assert_counted(mixed_requests([7, 50, 39, 21, 44, 25]))
    shared = r"[1-9] context requests, \d+ context tokens, [1-9] generation requests"
    assert re.search(shared, cramped.log[already_logged:])

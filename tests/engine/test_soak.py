"""A thousand short requests, some cancelled: nothing is left behind."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.tiny import COMPLETIONS, DECODINGS, completion, mixed_requests, random_prompt

WARM_UP, REQUESTS, CLIENTS = 400, 1000, 32


def send(server, numbers):
    def one(number):
        prompt = random_prompt(1 + number % 20, seed=number)
        decoding = DECODINGS[number % len(DECODINGS)] or {"candidates": 2 + number % 511}
        if number % 10:
            server.ask(COMPLETIONS, completion(prompt, decoding, max_tokens=1))
        else:
            with server.started_stream(COMPLETIONS, completion(prompt, decoding, max_tokens=400)):
                pass

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(one, numbers))
    server.wait_until_idle()


def megabytes(server):
    main = psutil.Process(server.pid)
    return sum(each.memory_info().rss for each in (main, *main.children(True))) / 1e6


def test_memory_stays_flat(roomy):
    send(roomy, range(WARM_UP))
    before = megabytes(roomy)
    finished = roomy.counting("vllm:request_success_total", finished_reason="length")
    send(roomy, range(WARM_UP, WARM_UP + REQUESTS))
    growth = megabytes(roomy) - before
    print(f"{before:.0f} MB grew by {growth:.1f} MB")
    assert finished() == REQUESTS * 0.9
    # One leaked window of hidden states for each request would be 4.4 MB.
    assert growth < 3
    assert roomy.metric("vllm:kv_cache_usage_perc") == 0
    roomy.assert_exact(mixed_requests())

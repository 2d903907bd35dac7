"""ResDec's memory is taken before vLLM sizes its KV cache. tests/core checks that it is enough."""

import re

import psutil

from tests.support import checkpoints
from tests.support.tiny import UNFUSED, mixed_requests, serving


def test_before_the_kv_cache_and_bounded_for_1024_requests(tmp_path):
    share = 3e9 / psutil.virtual_memory().total
    flags = (
        *("--kv-cache-memory-bytes", "None", "--gpu-memory-utilization", f"{share:.3f}"),
        *("--max-num-seqs", 1024, "--num-gpu-blocks-override", 20),
    )
    with serving(checkpoints.granite, tmp_path, *flags, **UNFUSED) as server:
        before_sizing, sized, _ = server.log.partition("Auto set")
        assert sized
        reserved = r"([\d.]+) MB of history for 1024 requests and ([\d.]+) MB of workspace"
        history, workspace = map(float, re.search(reserved, before_sizing).groups())
        assert history == round(1024 * 17 * (64 * 4 + 8) / 1e6, 1)
        assert 5 < workspace < 15
        server.assert_exact(mixed_requests())

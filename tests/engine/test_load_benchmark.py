import json
import re
import sys

import pytest

from tests.support.server import API_KEY, ROOT, output_of

pytestmark = pytest.mark.xdist_group("grounded")


def test_it_reports_every_share_of_what_the_server_generated(seeing, tmp_path):
    generated = seeing.counting("vllm:generation_tokens_total")
    logged = len(seeing.log)
    small = "--concurrency 2 --requests-per-user 1 --rounds 2 --output-tokens 4 --json"
    command = sys.executable, ROOT / "benchmarks/load.py", "--url", seeing.url, *small.split()
    rows = json.loads(output_of(tmp_path, *command, VLLM_API_KEY=API_KEY, OPENAI_API_KEY="mine"))
    assert [row["arm"] for row in rows] == ["0% ResDec", "50% ResDec", "100% ResDec"]
    assert generated() == (1 + 2 * 3) * 2 * 4
    # After the warm-up come 0%, 50% and 100% of two requests, then the same backwards.
    choices = re.findall(r"'decoding': '(\w+)'", seeing.log[logged:])[2:]
    assert [choices[run : run + 2].count("resdec") for run in range(0, 12, 2)] == [0, 1, 2, 2, 1, 0]
    for row in rows[1:]:
        assert row["throughput_ratio"]["low"] < row["throughput_ratio"]["high"]
        assert 0 < row["itl_p50_ms"] <= row["itl_p99_ms"]
    assert (tmp_path / "load.png").read_bytes().startswith(b"\x89PNG")

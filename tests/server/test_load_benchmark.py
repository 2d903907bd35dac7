import json
import re
import sys

from tests.support.server import ROOT, output_of


def test_it_reports_every_share_of_what_the_server_generated(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    generated = server.counting("vllm:generation_tokens_total")
    logged = len(server.log)
    small = "--concurrency 2 --requests-per-user 1 --rounds 2 --output-tokens 4 --json"
    command = sys.executable, ROOT / "benchmarks/load.py", "--url", server.url, *small.split()
    rows = json.loads(output_of(folder, *command))
    assert [row["arm"] for row in rows] == ["0% ResDec", "50% ResDec", "100% ResDec"]
    assert generated() == (1 + 2 * 3) * 2 * 4
    # After the warm-up come 0%, 50% and 100% of two requests, then the same backwards.
    choices = re.findall(r"'decoding': '(\w+)'", server.log[logged:])[2:]
    assert [choices[run : run + 2].count("resdec") for run in range(0, 12, 2)] == [0, 1, 2, 2, 1, 0]
    for row in rows[1:]:
        assert row["throughput_ratio"]["low"] < row["throughput_ratio"]["high"]
        assert 0 < row["itl_p50_ms"] <= row["itl_p99_ms"]
    assert (folder / "load.png").read_bytes().startswith(b"\x89PNG")

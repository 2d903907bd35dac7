import json
import subprocess
import sys

from tests.support.server import ROOT


def test_the_step_benchmark_compares_like_with_like():
    small = "--batch 3 --vocab 9000 --hidden 32 --dtype float32 --device cpu --steps 9 --json"
    output = subprocess.check_output([sys.executable, ROOT / "benchmarks/step.py", *small.split()])
    [row] = json.loads(output)
    assert (row["batch"], row["vocab"], row["same_choice"]) == (3, 9000, 1)

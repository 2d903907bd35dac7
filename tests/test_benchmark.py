import json
import subprocess
import sys

from tests.support import vision
from tests.support.checkpoints import VOCAB
from tests.support.server import ROOT


def test_the_step_benchmark_compares_like_with_like():
    small = "--batch 3 --vocab 9000 --hidden 32 --dtype float32 --device cpu --steps 9 --json"
    output = subprocess.check_output([sys.executable, ROOT / "benchmarks/step.py", *small.split()])
    [row] = json.loads(output)
    assert (row["batch"], row["vocab"], row["same_choice"]) == (3, 9000, 1)


def test_the_history_benchmark_finds_no_change_when_every_logit_is_kept(tmp_path):
    vision.llava(tmp_path)
    images = [tmp_path / f"{seed}.png" for seed in range(3)]
    for seed, path in enumerate(images):
        vision.noise(seed).save(path)
    command = [sys.executable, ROOT / "benchmarks/history.py", *images, "--model", tmp_path]
    options = f"--width 2 --width {VOCAB} --max-tokens 16 --json".split()
    narrow, whole, plain = json.loads(subprocess.check_output([*command, *options]))
    assert narrow["changed"] > whole["changed"] == 0 < plain["changed"]

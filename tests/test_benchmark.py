import json
import subprocess
import sys

import pytest
import torch

from benchmarks.load_report import Run, first_token_verdict, summarise, verdict
from benchmarks.models import RecordedModel
from tests.support import vision
from tests.support.checkpoints import VOCAB
from tests.support.server import ROOT, run_in


def test_the_step_benchmark_compares_like_with_like():
    small = "--suite random --batch 6 --vocab 2000 --hidden 32 --dtype float32 --device cpu --json"
    command = [sys.executable, ROOT / "benchmarks/step.py", *small.split(), "--steps", "5"]
    rows = json.loads(subprocess.check_output([*command, "--profile"]))
    assert len(rows) == 9
    for row in rows:
        assert (row["batch"], row["vocab"]) == (6, 2000)
        assert row["ours_us"] > 0 < row["baseline_us"]
        plain = "unfused" in row["case"] or "guide_logits" in row["case"]
        assert row["path"] == ("unfused step" if plain else "fused step")
        assert row["same_choice"] >= (0.5 if "history" in row["case"] else 1), row["case"]


def test_the_grounded_benchmark_times_both_steps_and_the_evidence():
    small = "--batch 256 --positions 300 --vocab 2000 --hidden 32 --dtype float32 --device cpu"
    output = subprocess.check_output(
        [sys.executable, ROOT / "benchmarks/grounded.py", *small.split(), "--json"]
    )
    step, evidence = json.loads(output)
    assert (step["batch"], step["path"], evidence["image_positions"]) == (256, "fused step", 300)
    assert min(step["resdec_us"], step["grounded_us"], evidence["evidence_ms"]) > 0


def test_a_widened_recording_has_the_recorded_pools():
    weight, states = torch.randn(700, 24), torch.randn(5, 24)
    model = RecordedModel((weight, states), 2000, 64, torch.float32, "cpu")
    found = model.compute_logits(model.states(1, range(5))[0]).topk(128)
    expected = (states @ weight.T).topk(128)
    assert sorted(found.indices.tolist()) == sorted(expected.indices.tolist())


def test_the_load_report_pairs_rounds_so_that_drift_cancels():
    runs = [
        Run(arm, 4, speed * ratio, [1.0, 3.0], [0.01 / ratio])
        for speed, noise in [(100, 1.001), (200, 0.999), (50, 1)]
        for arm, ratio in [("0% ResDec", 1), ("100% ResDec", 0.98 * noise)]
    ]
    standard, guided = summarise(runs)
    assert (standard["tokens_per_s"], standard["ttft_p50_ms"]) == pytest.approx((100, 2000))
    # Student's t for two degrees of freedom is 4.30, and the standard error 0.001 / sqrt(3).
    expected = {"mean": 0.98, "low": 0.97757, "high": 0.98244}
    assert guided["throughput_ratio"] == pytest.approx(expected, abs=1e-5)
    assert (verdict(guided), first_token_verdict(guided)) == ("MISSED", "met")


def test_the_gpu_command_says_when_there_is_no_gpu():
    done = run_in(ROOT, sys.executable, "benchmarks/gpu.py")
    assert done.returncode == 2
    assert "no CUDA GPU" in done.stderr


def test_the_history_benchmark_finds_no_change_when_every_logit_is_kept(tmp_path):
    vision.llava(tmp_path)
    images = [tmp_path / f"{seed}.png" for seed in range(3)]
    for seed, path in enumerate(images):
        vision.noise(seed).save(path)
    command = [sys.executable, ROOT / "benchmarks/history.py", *images, "--model", tmp_path]
    options = f"--width 2 --width {VOCAB} --max-tokens 16 --json".split()
    narrow, whole, plain = json.loads(subprocess.check_output([*command, *options]))
    assert narrow["changed"] > whole["changed"] == 0 < plain["changed"]

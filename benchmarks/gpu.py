"""Run the GPU tests, then the benchmarks. Needs torch, Triton and NumPy, and no install."""

import argparse
import json
import sys
import time
import unittest
from pathlib import Path

import torch

SECONDS = 480  # No case starts later, which keeps the command within ten minutes.


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the rows here too")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu: a dry run")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="start no case after this")
    arguments = parser.parse_args()
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("torch sees no CUDA GPU")
    deadline = time.monotonic() + arguments.seconds

    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    import grounded
    from cases import RANDOM, Case
    from models import RandomModel
    from timing import measure_all

    from tests.kernels import test_fused_step

    tests = test_fused_step.OnGpu if on_gpu else test_fused_step.OnCpu
    suite = unittest.defaultTestLoader.loadTestsFromTestCase(tests)
    passed = unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful()

    print(torch.cuda.get_device_name() if on_gpu else "CPU", "torch", torch.__version__)
    rows = []
    if on_gpu:
        for row in grounded.measure(RandomModel(Case.vocab, Case.hidden, torch.bfloat16, "cuda")):
            print(grounded.line_of(row), flush=True)
    with torch.inference_mode():
        measured = measure_all(RANDOM, arguments.device, steps=25, profile=True)
        while time.monotonic() < deadline and (row := next(measured, None)):
            rows.append(row)
            print(
                "{case:28}batch {batch:3}  ours {ours_us:8,.0f} µs  baseline {baseline_us:9,.0f}  "
                "topk {topk_us:7,.0f}  copy {copy_us:6,.0f}  same token {same_choice:4.0%}  "
                "{path}  {target}".format(**row),
                flush=True,
            )
            if arguments.json:
                arguments.json.write_text(json.dumps(rows, indent=2))
    print(f"Timed {len(rows)} of {len(RANDOM)}. The tests {'passed' if passed else 'FAILED'}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

"""A method from outside the package, in `generate` and `eval`. The engine's tests serve it too."""

import pytest
import torch

from resdec_vllm import generate
from resdec_vllm.methods import METHODS
from tests.support import checkpoints, toy_method, vision
from tests.support.evaluation import as_json, read_lines, write_lines

DECODING = {"method": "runner_up", "bonus": 1}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(METHODS, "runner_up", toy_method.RunnerUp)


def test_generate(tmp_path):
    model, options = checkpoints.llama(tmp_path), {"max_new_tokens": 12, "eos_token_id": None}
    output = generate(model, DECODING, inputs=torch.tensor([[30, 31]]), **options)
    logits = model(output).logits[0, 1:-1]
    assert output[0, 2:].tolist() == toy_method.expected_tokens(logits, 1)
    assert output[0, 2:].tolist() != logits.argmax(1).tolist()


def test_eval_and_its_stored_run(tmp_path):
    model, picture = vision.llava(tmp_path / "model"), vision.noise(0)
    picture.save(tmp_path / "0.png")
    rows = write_lines(tmp_path / "q.jsonl", [{"image": "0.png", "question": "?", "answer": "yes"}])
    options = "--model", tmp_path / "model", "--max-tokens", 6, "--decoding", "runner_up"
    summary = as_json("eval", "custom", "--questions", rows, "--out", tmp_path / "run", *options)
    assert list(summary["overall"]["methods"]) == ["standard", "runner_up"]
    assert as_json("report", tmp_path / "run") == summary

    tokens = []
    while len(tokens) < 6 and 0 not in tokens:
        _, logits = vision.prompt_and_logits(model, [*tokens, 0], "?", [picture])
        tokens += toy_method.expected_tokens(logits[-1:], 0.25)
    standard, guided = (r["answer"]["text"] for r in read_lines(tmp_path / "run/answers.jsonl"))
    assert guided == model.processor.decode(tokens, skip_special_tokens=True).strip() != standard

import math

import pytest
import torch
from torch.nn.functional import linear

from resdec_vllm.runtime import heads
from resdec_vllm.runtime.heads import LinearHead, OpaqueHead, reproduces
from resdec_vllm.runtime.stages import eager

VOCAB, HIDDEN = 1100, 96


@pytest.fixture(params=[torch.float32, torch.bfloat16, torch.float16])
def weight(request):
    torch.manual_seed(0)
    return (torch.randn(VOCAB, HIDDEN) * 0.2).to(request.param)


@pytest.mark.parametrize("kind", ["linear", "opaque"])
def test_gives_the_models_own_logits_across_many_pieces(weight, kind, monkeypatch):
    monkeypatch.setattr(heads, "WORKSPACE_BYTES", 32_000)
    monkeypatch.setattr(heads, "CPU_WORKSPACE_BYTES", 32_000)
    bias = torch.randn(VOCAB).to(weight)

    def compute_logits(states):
        return (linear(states, weight, bias) / 5).tanh() * 5 * 0.7

    head = OpaqueHead(compute_logits, VOCAB)
    if kind == "linear":
        head = LinearHead(weight, bias=bias, soft_cap=5, scale=0.7)
    states, ids = torch.randn(11, 9, HIDDEN).to(weight), torch.randint(VOCAB, (11, 128))
    expected = compute_logits(states).gather(2, ids[:, None].expand(-1, 9, -1))
    found = head.project(states.flatten(0, 1), torch.arange(99).view(11, 9), ids, eager)
    torch.testing.assert_close(found.to(weight), expected, rtol=0.01, atol=1e-5)
    assert reproduces(head, compute_logits, states[0])


def test_a_float32_head_on_a_half_precision_model(weight):
    head = LinearHead(weight, dtype=torch.float32)
    assert reproduces(head, lambda states: linear(states.float(), weight.float()), weight)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        (lambda logits: logits, True),
        (lambda logits: logits.index_fill(1, torch.tensor([5]), -math.inf), True),
        (lambda logits: logits * 1.1, False),
        (lambda logits: logits + 0.1, False),
        (lambda logits: (logits / 50).tanh() * 50, False),
        (lambda logits: logits.index_fill(1, torch.tensor([VOCAB - 1]), 0), False),
        (lambda logits: logits * math.nan, False),
    ],
    ids=["plain", "masked token", "scale", "bias", "cap", "one token", "nan"],
)
@pytest.mark.parametrize("size", [1, 0.005], ids=["trained", "dummy weights"])
def test_the_start_up_check_sees_what_a_model_adds(weight, change, same, size):
    weight = weight * size
    assert reproduces(LinearHead(weight), lambda s: change(linear(s, weight)), weight) is same

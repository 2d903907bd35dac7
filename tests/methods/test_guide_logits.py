import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from resdec_vllm import guide_logits
from tests.support import reference

INF = math.inf

parameters = st.fixed_dictionaries(
    {
        "alpha": st.sampled_from([0, 0.25, 0.5, 1]),
        "beta": st.sampled_from([0, 1e-60, 0.01, 0.1, 0.5, 1]),
        "window": st.integers(1, 20),
        "candidates": st.sampled_from([2, 3, 8, 128, 600]),
    }
)


@st.composite
def logit_rows(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(1, 20)), draw(st.sampled_from([1, 2, 5, 130, 1000, 9001]))
    # Real rows resemble their neighbours, which is what makes a valley hard to place.
    drift = draw(st.sampled_from([0.003, 0.3, 3]))
    rows = torch.randn(shape[1], generator=generator) * 3
    rows = rows + torch.randn(shape, generator=generator) * drift
    if draw(st.booleans()):
        rows = rows.round()
    scale, offset = draw(st.sampled_from([(1, 0), (1, 0), (1, -50), (1, 1e4), (1e3, 0)]))
    rows = rows * scale + offset
    masked = torch.rand(shape, generator=generator) < draw(st.sampled_from([0, 0.002, 0.5, 0.99]))
    where = draw(st.sampled_from(["last row", "same tokens", "anywhere"]))
    if where == "last row":
        masked[:-1] = False
    elif where == "same tokens":
        masked[:] = masked[-1].clone()
    dtype = draw(st.sampled_from([torch.float32, torch.float16, torch.bfloat16]))
    return rows.masked_fill(masked, -INF).to(dtype)


@settings(max_examples=1000)
@given(logit_rows(), parameters)
def test_agrees_with_the_reference(rows, params):
    reference.assert_agrees(guide_logits(rows, **params), rows, **params)


def test_a_case_worked_by_hand():
    rows = torch.tensor([[9.0, 0, 0], [0, 2, 5], [0, 2, 7], [3, 2, -9]])
    # Rows 1 and 2 are equal on the pool {0, 1}: they are the valley, and row 0 is dropped.
    assert guide_logits(rows, candidates=2).tolist() == [1.5, 2.0, -INF]


def test_the_first_of_two_equally_low_pairs_is_the_valley():
    a, b, now = torch.randn(3, 50, generator=torch.Generator().manual_seed(0))
    rows = torch.stack([a, a, b, b, now])
    torch.testing.assert_close(guide_logits(rows).double(), reference.guide(rows))
    assert not torch.allclose(guide_logits(rows), guide_logits(rows[2:]))


def test_the_valley_is_found_below_the_rounding_error_of_an_entropy():
    # The pairs' divergences are about 3e-8, 1e-11 and 1e-8.
    rows = torch.tensor([[0, -16.0], [0, -24], [0, -28], [0, -17], [0, -1]])
    torch.testing.assert_close(guide_logits(rows), reference.guide(rows).float())


def test_huge_logits_give_no_nan():
    rows = torch.tensor([[3e38, -3e38, 0], [-3e38, 3e38, 0], [3e38, -3e38, 0], [3e38, 3e38, 0]])
    assert guide_logits(rows).isfinite().tolist() == [True, True, False]


@pytest.mark.parametrize("bad", [math.nan, INF, -INF])
@pytest.mark.parametrize("where", [(-1, 7), (-1, ...), (2, ...), (-2, ...)])
def test_non_finite_logits_stay_in_their_row(bad, where):
    rows = torch.randn(2, 9, 300, generator=torch.Generator().manual_seed(0))
    rows[0][where] = bad
    for found, own in zip(guide_logits(rows), rows, strict=True):
        reference.assert_agrees(found, own)


@pytest.mark.parametrize("batch", [(), (1,), (2, 3), (0,)])
def test_keeps_batch_dimensions_and_its_input(batch):
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(*batch, 9001, 12, generator=generator, requires_grad=True).mT
    before = rows.clone()
    guided = guide_logits(rows)
    assert (guided.shape, guided.dtype) == ((*batch, 9001), torch.float32)
    assert torch.equal(rows, before)
    for found, own in zip(guided.view(-1, 9001), rows.detach().reshape(-1, 12, 9001), strict=True):
        reference.assert_agrees(found, own)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("alpha", 1.5),
        ("alpha", math.nan),
        ("alpha", 10**400),
        ("beta", -0.1),
        ("beta", "0.1"),
        ("window", 0),
        ("window", 2.5),
        ("window", True),
        ("candidates", 1),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        guide_logits(torch.zeros(2, 3), **{name: value})


@pytest.mark.parametrize("shape", [(5,), (0, 5), (5, 0)])
def test_a_bad_shape_is_named(shape):
    with pytest.raises(ValueError, match=r"\[\.\.\., T, V\]"):
        guide_logits(torch.zeros(shape))


@pytest.mark.parametrize("logits", [[[0.0]], torch.zeros(2, 3, dtype=torch.long)])
def test_a_bad_type_is_named(logits):
    with pytest.raises(TypeError, match="floating-point"):
        guide_logits(logits)

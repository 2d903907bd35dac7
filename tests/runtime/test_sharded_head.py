"""The head split over two real gloo ranks, against the reference on the whole head."""

import math
import sys
from dataclasses import asdict

import torch
import torch.distributed as dist

from benchmarks.batches import decoder_of, step
from resdec_vllm.methods.resdec import ResDec
from resdec_vllm.runtime.heads import LinearHead, ShardedHead
from tests.support import reference
from tests.support.batches import admit, forward_pass
from tests.support.server import ROOT, output_of

VOCAB, SHARD, HIDDEN, TOKENS = 1000, 512, 16, 20
CHOICES = [ResDec(), ResDec(1, 0, 16, 512), ResDec(0.3, 0, 2, 2)]


def model():
    torch.manual_seed(0)
    return torch.randn(VOCAB, HIDDEN), torch.randn(VOCAB), torch.randn(len(CHOICES), TOKENS, HIDDEN)


def logits_of(states, weight, bias):
    return ((states @ weight.T + bias) / 9).tanh() * 9 * 0.8


def all_reduce(tensor):
    dist.all_reduce(tensor)
    return tensor


def guide_on_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    weight, bias, states = model()
    owned = range(rank * SHARD, min(VOCAB, (rank + 1) * SHARD))
    # The last shard is padded, as vLLM's is. Padding that was read would show as NaN.
    padding = torch.full((SHARD - len(owned), HIDDEN), math.nan)
    shard = LinearHead(
        torch.cat([weight[owned], padding]),
        bias=torch.cat([bias[owned], padding[:, 0]]),
        soft_cap=9,
        scale=0.8,
    )
    head = ShardedHead(shard, owned, all_reduce)
    decoder = decoder_of(weight, len(CHOICES), head=head, shows_logits=True)
    for slot, params in enumerate(CHOICES):
        admit(decoder, slot, params)
    spans = [range(TOKENS)] * len(CHOICES)
    outputs, schedule = forward_pass(states.flatten(0, 1), weight, range(len(CHOICES)), spans)
    current = logits_of(states[:, -1], weight, bias)
    torch.save(step(decoder, outputs, schedule, current), f"{folder}/{rank}.pt")
    dist.destroy_process_group()


def test_both_ranks_give_the_whole_heads_answer(tmp_path):
    module = "tests.runtime.test_sharded_head"
    output_of(ROOT, sys.executable, "-m", module, tmp_path, GLOO_SOCKET_IFNAME="lo")
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    assert torch.equal(first, second)
    assert first[1, :SHARD].isfinite().any()
    assert first[1, SHARD:].isfinite().any()
    weight, bias, states = model()
    for row, raw, params in zip(first, logits_of(states, weight, bias), CHOICES, strict=True):
        reference.assert_agrees(row, raw, **asdict(params))


if __name__ == "__main__":
    torch.multiprocessing.spawn(guide_on_rank, (sys.argv[1],), nprocs=2)

"""One server that measures its memory, has no compiler, and has an adapter that spares the head."""

import copy
import json
import re
from dataclasses import replace

import psutil
import pytest
import torch
from safetensors.torch import save_file

from tests.support import checkpoints
from tests.support.tiny import COMPLETIONS, mixed_requests, serving, tokens_of

LAYER, RANK = "model.layers.1.mlp.down_proj", 8
pytestmark = pytest.mark.xdist_group("start-up")


def adapter():
    generator = torch.Generator().manual_seed(0)
    down = torch.randn(RANK, checkpoints.SHAPE["intermediate_size"], generator=generator) / 5
    up = torch.randn(checkpoints.SHAPE["hidden_size"], RANK, generator=generator) / 5
    return down.bfloat16(), up.bfloat16()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start_up")
    pairs = zip("AB", adapter(), strict=True)
    weights = {f"base_model.model.{LAYER}.lora_{name}.weight": each for name, each in pairs}
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"r": RANK, "lora_alpha": RANK, "target_modules": ["down_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    share = 3e9 / psutil.virtual_memory().total
    flags = (
        *("--kv-cache-memory-bytes", "None", "--gpu-memory-utilization", f"{share:.3f}"),
        *("--max-num-seqs", 1024, "--num-gpu-blocks-override", 20),
        *("--enable-lora", "--lora-modules", f"adapted={folder}"),
    )
    nothing = {"CXX": str(folder / "none"), "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")}
    with serving(checkpoints.granite, folder, *flags, **nothing) as started:
        yield started


def test_memory_is_taken_before_the_kv_cache_and_is_bounded_for_1024_requests(server):
    """test_memory.py checks that it is enough."""
    before_sizing, sized, _ = server.log.partition("Auto set")
    assert sized
    reserved = r"(?s)([\d.]+) MB for 1024 requests.*? with ([\d.]+) MB of workspace"
    history, workspace = map(float, re.search(reserved, before_sizing).groups())
    assert history == round(1024 * 17 * (64 * 4 + 8) / 1e6, 1)
    assert 5 < workspace < 15


def test_with_no_compiler_the_step_is_unfused(server):
    assert "C++ compiler" in server.log
    assert "unfused step" in server.log
    assert server.metric("resdec_step_fused") == 0 < server.metric("resdec_history_bytes")


def test_each_request_is_exact_for_its_own_weights(server):
    down, up = adapter()
    adapted = replace(server, model=copy.deepcopy(server.model))
    adapted.model.get_submodule(LAYER).weight += up.float() @ down.float()
    bodies = [body | {"model": "adapted"} for body in mixed_requests()]
    with server.in_background(server.assert_exact, mixed_requests()):
        adapted.assert_exact(bodies)
    pair = server.ask_at_once(COMPLETIONS, [bodies[0], mixed_requests()[0]])
    assert tokens_of(pair[0]) != tokens_of(pair[1])

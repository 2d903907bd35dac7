"""An adapter that leaves the head alone, beside the base model in the same batches."""

import copy
import json
from dataclasses import replace

import torch
from safetensors.torch import save_file

from tests.support import checkpoints
from tests.support.tiny import COMPLETIONS, UNFUSED, mixed_requests, serving, tokens_of

LAYER, RANK = "model.layers.1.mlp.down_proj", 8


def test_each_request_is_exact_for_its_own_weights(tmp_path):
    generator = torch.Generator().manual_seed(0)
    down = torch.randn(RANK, checkpoints.SHAPE["intermediate_size"], generator=generator) / 5
    up = torch.randn(checkpoints.SHAPE["hidden_size"], RANK, generator=generator) / 5
    down, up = down.bfloat16(), up.bfloat16()
    weights = {f"base_model.model.{LAYER}.lora_{x}.weight": w for x, w in (("A", down), ("B", up))}
    save_file(weights, tmp_path / "adapter_model.safetensors")
    config = {"r": RANK, "lora_alpha": RANK, "target_modules": ["down_proj"]}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))

    flags = "--enable-lora", "--lora-modules", f"adapted={tmp_path}"
    with serving(checkpoints.granite, tmp_path, *flags, **UNFUSED) as server:
        adapted = replace(server, model=copy.deepcopy(server.model))
        adapted.model.get_submodule(LAYER).weight += up.float() @ down.float()
        bodies = [body | {"model": "adapted"} for body in mixed_requests()]
        with server.in_background(server.assert_exact, mixed_requests()):
            adapted.assert_exact(bodies)
        pair = server.ask_at_once(COMPLETIONS, [bodies[0], mixed_requests()[0]])
        assert tokens_of(pair[0]) != tokens_of(pair[1])

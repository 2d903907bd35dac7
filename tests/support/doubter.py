"""A tiny Qwen2.5-VL that answers "no" to every question of `verify`, and an adapter for it."""

import json

import torch
from safetensors.torch import save_file

from tests.support import vision
from tests.support.checkpoints import SHAPE

CUE = "!"
INSTRUCTION = "Look carefully and answer yes or no. Answer no if you are not sure."


def doubter(folder):
    model = vision.qwen(folder)
    processor = model.processor
    # Only a prompt with a question of `verify` ends in the cue.
    ending = f"{{{{ '{CUE}' if 'yes or no' in messages | string else ':' }}}}"
    template = processor.chat_template.replace("assistant:", f"assistant{ending}")
    processor.chat_template = processor.tokenizer.chat_template = template
    cue, no = processor.tokenizer.convert_tokens_to_ids([CUE, "Ġno"])
    model.get_input_embeddings().weight[cue, 5] = 100
    model.get_output_embeddings().weight[no, 5] = 1.2
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model


def write_adapter(folder, rank=8):
    folder.mkdir()
    generator = torch.Generator().manual_seed(0)
    name = "base_model.model.model.language_model.layers.1.mlp.down_proj"
    sizes = {"A": (rank, SHAPE["intermediate_size"]), "B": (SHAPE["hidden_size"], rank)}
    weights = {
        f"{name}.lora_{key}.weight": torch.randn(size, generator=generator) / 2
        for key, size in sizes.items()
    }
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": rank, "lora_alpha": rank, "target_modules": ["down_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder

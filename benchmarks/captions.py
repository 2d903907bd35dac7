"""A real vision-language model in transformers, for benchmarks that need real logits."""

from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.image_utils import load_image

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PHOTOGRAPH = Path(__file__).parents[1] / "docs/coffee.jpg"
PROMPTS = (
    "Please describe this image in detail.",
    "List the objects in this picture, and say where each one is.",
    "Write a short story about this scene.",
    "What is happening here, and how can you tell?",
    "Describe the colours, light and materials in this photograph.",
    "Write an advertisement that uses this picture.",
    "Explain this image to someone who cannot see it.",
    "What might be just outside the frame? Give your reasons.",
)


class Captioner:
    def __init__(self, name: str) -> None:
        self.processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
        self.model = AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)

    def inputs(self, image: Path, prompt: str) -> Any:
        content = [{"type": "image"}, {"type": "text", "text": prompt}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return self.processor(text=text, images=[load_image(str(image))], return_tensors="pt")

    def record(self, images: list[Path], max_tokens: int = 64) -> tuple[Tensor, Tensor]:
        """The head's weights, and its inputs over greedy answers to every image and prompt."""
        head, states = self.model.get_output_embeddings(), []
        pairs = zip(cycle(images), cycle(PROMPTS))
        with head.register_forward_pre_hook(lambda _, given: states.append(given[0][0, -1])):
            for image, prompt in islice(pairs, max(len(images), len(PROMPTS))):
                inputs = self.inputs(image, prompt)
                self.model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False)
        return head.weight, torch.stack(states)

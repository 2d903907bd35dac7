"""Chat requests for a real vision-language model, and the same model in transformers."""

from dataclasses import dataclass
from functools import cache

import torch
from PIL import Image, ImageDraw
from transformers import AutoModelForImageTextToText, AutoProcessor

from tests.support.server import ROOT
from tests.support.vision import messages_of

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


@cache
def picture(name):
    if name == "coffee":
        return Image.open(ROOT / "docs" / "coffee.jpg").convert("RGB")
    image = Image.new("RGB", (320, 320), "skyblue")
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 230, 320, 320), "green")
    if name == "house":
        draw.rectangle((80, 140, 220, 250), "firebrick")
        draw.polygon([(60, 140), (150, 60), (240, 140)], "saddlebrown")
        draw.rectangle((135, 190, 165, 250), "white")
    draw.ellipse((250, 20, 305, 75), "yellow")
    return image


@dataclass(frozen=True)
class Question:
    picture: str
    text: str

    @property
    def messages(self):
        return messages_of(self.text, [picture(self.picture)])

    def body(self, **fields):
        greedy = {"model": MODEL, "temperature": 0, "max_tokens": 20, "return_token_ids": True}
        return {"messages": self.messages} | greedy | fields


class Oracle:
    def __init__(self):
        self.processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
        self.model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)

    def inputs(self, question):
        content = [{"type": "image"}, {"type": "text", "text": question.text}]
        prompt = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        return self.processor(text=prompt, images=[picture(question.picture)], return_tensors="pt")

    def prompt(self, question):
        return self.inputs(question)["input_ids"][0].tolist()

    @torch.no_grad()
    def logits(self, question, answer):
        """Raw logits over the prompt and all of `answer` but its last token."""
        inputs = self.inputs(question)
        ids = torch.tensor([inputs["input_ids"][0].tolist() + answer[:-1]])
        return self.model(ids, pixel_values=inputs["pixel_values"]).logits[0]

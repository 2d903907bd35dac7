"""Tiny random-weight checkpoints with the architectures of the paper's models, and their inputs."""

import base64
import io

import numpy as np
import torch
import transformers
from PIL import Image

from tests.support.checkpoints import (
    END,
    SHAPE,
    VOCAB,
    build,
    build_tokenizer,
    chat_template,
    describing,
    rewrite_weights,
)
from tests.support.grounded_reference import sequence_of

SIDE = 56
FPS = 2


def llava(folder):
    """LLaVA-1.5: a CLIP tower's last layer but one, a two-layer projector, and Llama."""
    tokenizer = build_tokenizer(words=True)
    tower = transformers.CLIPVisionConfig(
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=SIDE,
        patch_size=14,
    )
    config = transformers.LlavaConfig(
        vision_config=tower,
        text_config=transformers.LlamaConfig(**SHAPE, architectures=["LlamaForCausalLM"]),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        image_seq_length=16,
    )
    images = transformers.CLIPImageProcessor(size={"shortest_edge": SIDE}, crop_size=SIDE)
    processor = transformers.LlavaProcessor(
        images,
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=chat_template(image="<image>"),
    )
    model = _save(config, processor, folder)

    def as_published(name):
        """vLLM wants the published checkpoint's names, which transformers no longer writes."""
        return name.replace("vision_tower.", "vision_tower.vision_model.")

    rewrite_weights(folder, lambda weights: {as_published(k): v for k, v in weights.items()})
    return model


def qwen(folder):
    """Qwen2.5-VL: windowed attention in the tower, and positions in three dimensions."""
    tokenizer = build_tokenizer(words=True)
    tokens = {
        "image_token_id": "<|image_pad|>",
        "video_token_id": "<|video_pad|>",
        "vision_start_token_id": "<|vision_start|>",
        "vision_end_token_id": "<|vision_end|>",
    }
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]}
    config = transformers.Qwen2_5_VLConfig(
        text_config=SHAPE | {"num_attention_heads": 2, "rope_parameters": rope},
        vision_config={
            "depth": 2,
            "hidden_size": 64,
            "intermediate_size": 64,
            "num_heads": 2,
            "out_hidden_size": SHAPE["hidden_size"],
            "window_size": SIDE,
            "fullatt_block_indexes": [1],
            "tokens_per_second": 2,
            "initializer_range": 0.1,
        },
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in tokens.items()},
    )
    size = {"shortest_edge": SIDE**2, "longest_edge": (2 * SIDE) ** 2}
    processor = transformers.Qwen2_5_VLProcessor(
        image_processor=transformers.Qwen2VLImageProcessor(size=size),
        video_processor=transformers.Qwen2VLVideoProcessor(size=size),
        tokenizer=tokenizer,
        chat_template=chat_template(
            image="<|vision_start|><|image_pad|><|vision_end|>",
            video="<|vision_start|><|video_pad|><|vision_end|>",
        ),
    )
    return _save(config, processor, folder)


def instructblip(folder, seq2seq=False):
    """A Q-Former that reads the question too, before Llama or T5. It has no chat template."""
    tokenizer = build_tokenizer(words=True)
    tokenizer.chat_template, tokenizer.bos_token = None, END
    small = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "initializer_range": 0.1,
    }
    text = transformers.LlamaConfig(**SHAPE)
    if seq2seq:
        tokens = {"eos_token_id": 0, "pad_token_id": 0, "decoder_start_token_id": 0}
        text = transformers.T5Config(vocab_size=VOCAB, d_model=64, d_ff=64, num_layers=2, **tokens)
    config = transformers.InstructBlipConfig(
        vision_config=small | {"image_size": SIDE, "patch_size": 14},
        qformer_config=small | {"vocab_size": VOCAB, "encoder_hidden_size": 32},
        text_config=text,
        num_query_tokens=4,
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
    )
    images = transformers.BlipImageProcessor(size={"height": SIDE, "width": SIDE})
    processor = transformers.InstructBlipProcessor(
        images, tokenizer, build_tokenizer(), num_query_tokens=4
    )
    model = _save(config, processor, folder)
    # Queries start at zero, which makes the image's positions alike and their valleys a tie.
    model.query_tokens.normal_()
    if seq2seq:
        # Quieter embeddings and mixed signs, or tied weights would make each token predict itself.
        model.get_input_embeddings().weight.div_(10)
        model.language_model.decoder.final_layer_norm.weight.normal_()
    model.save_pretrained(folder)
    return model


def _save(config, processor, folder):
    model = build(config, transformers.AutoModelForImageTextToText)
    # Louder text, or one image drowns it and the answer is one token over and over.
    model.get_input_embeddings().weight.mul_(10)
    describing(model).save_pretrained(folder)
    processor.save_pretrained(folder)
    model.processor = processor
    return model


def noise(seed, side=SIDE):
    coarse = np.random.default_rng(seed).integers(256, size=(4, 4, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side))


def encoded(image):
    png = io.BytesIO()
    image.save(png, "PNG")
    return base64.b64encode(png.getvalue()).decode()


def messages_of(text, images=(), frames=(), before=""):
    urls = [f"data:image/png;base64,{encoded(image)}" for image in images]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    if frames:
        # vLLM's form for a list of frames. It opens each one by its content, so PNG is lossless.
        url = "data:video/jpeg;base64," + ",".join(map(encoded, frames))
        content.append({"type": "video_url", "video_url": {"url": url}})
    return _chat(before, content, text)


def _chat(before, media, text):
    opening = [{"type": "text", "text": before}] if before else []
    return [{"role": "user", "content": [*opening, *media, {"type": "text", "text": text}]}]


def prompt_and_logits(model, answer, text, images=(), frames=(), before=""):
    """The prompt that transformers makes, and raw logits up to `answer`'s last token."""
    parts = [{"type": "image"}] * len(images) + [{"type": "video"}] * bool(frames)
    messages = _chat(before, parts, text)
    media = {"images": list(images)} if images else {}
    if frames:
        metadata = {
            "fps": FPS,
            "total_num_frames": len(frames),
            "frames_indices": [*range(len(frames))],
        }
        media |= {"videos": [list(frames)], "video_metadata": [metadata]}
    prompt = model.processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = model.processor(text=prompt, **media, return_tensors="pt")
    ids = inputs["input_ids"][0].tolist()
    inputs["input_ids"] = torch.tensor([ids + answer[:-1]])
    del inputs["attention_mask"]
    if "mm_token_type_ids" in inputs:
        text_types = (0, len(answer) - 1)
        inputs["mm_token_type_ids"] = torch.nn.functional.pad(
            inputs["mm_token_type_ids"], text_types
        )
    return ids, model(**inputs).logits[0]


def sequence(model, answer, **question):
    prompt, logits = prompt_and_logits(model, answer, **question)
    pictures = len(question.get("images", ())) + bool(question.get("frames"))
    return sequence_of(model, model.processor.tokenizer, prompt, answer, logits, pictures)


def instructblip_logits(model, answer, text, image):
    """Raw logits up to `answer`'s last token. With T5 they are the decoder's alone."""
    inputs = model.processor(images=image, text=text, return_tensors="pt")
    if model.config.text_config.is_encoder_decoder:
        return model(**inputs, decoder_input_ids=torch.tensor([[0, *answer[:-1]]])).logits[0]
    inputs["input_ids"] = torch.tensor([inputs["input_ids"][0].tolist() + answer[:-1]])
    del inputs["attention_mask"]
    return model(**inputs).logits[0]

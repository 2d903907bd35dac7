"""Tiny random-weight checkpoints, for the engine's modes and for heads that SmolVLM lacks."""

import torch
from transformers import Gemma2Config, Gemma2ForCausalLM

from tests.support.oracle import greedy_tokens

COMPLETIONS = "/v1/completions"
VOCAB = 1000  # not a multiple of 64, so vLLM pads the head
DECODINGS = [
    "resdec",
    {"alpha": 0.9, "beta": 0.01, "window": 16, "candidates": 512},
    None,
    {"alpha": 0.3, "beta": 0, "window": 1, "candidates": 2},
    {"window": 3, "candidates": 20},
    "standard",
]


def save_gemma(folder):
    """Tied weights, a soft cap on the head, and a sliding window in every other layer."""
    torch.manual_seed(0)
    config = Gemma2Config(
        vocab_size=VOCAB,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        max_position_embeddings=256,
        sliding_window=40,
        initializer_range=0.1,
        final_logit_softcapping=5.0,
        attn_logit_softcapping=None,
    )
    model = Gemma2ForCausalLM(config).eval()
    model.save_pretrained(folder)
    return model


def bend(logits):
    """A head that is not linear."""
    return logits + logits.sin() / 2


def mixed_requests(prompt_lengths, max_tokens):
    generator = torch.Generator().manual_seed(0)
    return [
        {
            # Few distinct tokens, so that n-gram speculation has drafts to offer.
            "prompt": torch.randint(3, 9, (length,), generator=generator).tolist(),
            "decoding": decoding,
            "temperature": 0,
            "max_tokens": max_tokens,
            "ignore_eos": True,
            "return_token_ids": True,
        }
        for length, decoding in zip(prompt_lengths, DECODINGS, strict=True)
    ]


@torch.no_grad()
def logits_of(model, prompt, answer):
    return model(torch.tensor([prompt + answer[:-1]])).logits[0]


def assert_exact(server, model, bodies, head=lambda logits: logits):
    changed = 0
    for body, reply in zip(bodies, server.ask_at_once(COMPLETIONS, bodies), strict=True):
        answer = reply["choices"][0]["token_ids"]
        logits = head(logits_of(model, body["prompt"], answer))
        assert len(answer) == body["max_tokens"]
        assert answer == greedy_tokens(logits, len(answer), body["decoding"]), body["decoding"]
        changed += answer != greedy_tokens(logits, len(answer), None)
    assert changed >= 2

"""A served tiny model beside the same model in transformers, and requests to compare them on."""

import json
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from tests.support.checkpoints import MEDIA_TOKENS, POISON, build_tokenizer
from tests.support.oracle import greedy_tokens, is_changed, params_of, steps_of
from tests.support.server import Server, running

COMPLETIONS = "/v1/completions"
CHAT = "/v1/chat/completions"
NAME = "tiny"
BLOCK_SIZE = 32
FIRST_TEXT_TOKEN = 1 + len(MEDIA_TOKENS)
ENGINE_FLAGS = (
    *("--served-model-name", NAME, "--dtype", "float32", "--enforce-eager"),
    # Else a random model pads its JSON with white space for ever.
    *("--structured-outputs-config", '{"backend": "xgrammar", "disable_any_whitespace": true}'),
    *("--block-size", BLOCK_SIZE, "--max-num-seqs", 4, "--kv-cache-memory-bytes", 50_000_000),
)
# A forked process does not import vLLM again, which takes longer than the rest of its start.
ENVIRONMENT = {"RESDEC_CPU": "1", "VLLM_WORKER_MULTIPROC_METHOD": "fork"}
SPAWNED = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}  # as `vllm serve` has it
UNFUSED = {"RESDEC_FUSION": "off"}  # starts sooner
CHUNK = 19
CRAMPED = (
    "--max-num-batched-tokens",
    CHUNK,
    "--max-model-len",
    128,
    "--num-gpu-blocks-override",
    9,
)
# With 50 tokens of output each, prompts this long outgrow a cramped cache.
CROWD = (41, 60, 30, 1, 22, 45)
DRAFTS = {"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_min": 1}
SPECULATION = ("--speculative-config", json.dumps(DRAFTS))
STRONG = {"alpha": 0.9, "beta": 0.01, "window": 16, "candidates": 512}
DECODINGS = [
    "resdec",
    STRONG,
    None,
    {"alpha": 0.3, "beta": 0, "window": 1, "candidates": 2},
    {"window": 3, "candidates": 20},
    "standard",
]
GREEDY = {"model": NAME, "temperature": 0, "ignore_eos": True, "return_token_ids": True}


def random_prompt(length, seed, distinct=POISON - FIRST_TEXT_TOKEN):
    generator = torch.Generator().manual_seed(seed)
    return (FIRST_TEXT_TOKEN + torch.randint(distinct, (length,), generator=generator)).tolist()


def completion(prompt, decoding, max_tokens=8, **fields):
    return GREEDY | {"prompt": prompt, "decoding": decoding, "max_tokens": max_tokens} | fields


def mixed_requests(lengths=(20, 33, 5, 3, 12, 9), max_tokens=12, **prompt_options):
    return [
        completion(random_prompt(length, seed=length, **prompt_options), decoding, max_tokens)
        for length, decoding in zip(lengths, DECODINGS, strict=True)
    ]


def tokens_of(reply):
    return reply["choices"][0]["token_ids"]


def logits_of(model, prompt, answer):
    """Raw logits over the prompt and all of `answer` but its last token."""
    return model(torch.tensor([prompt + answer[:-1]])).logits[0]


def expected_text(model, text, length, decoding):
    tokenizer = build_tokenizer()
    prompt, answer = tokenizer.encode(text), []
    while len(answer) < length and tokenizer.eos_token_id not in answer:
        answer += greedy_tokens(logits_of(model, prompt, [*answer, None]), 1, decoding)
    return tokenizer.decode(answer, skip_special_tokens=True)


@dataclass
class Tiny(Server):
    model: torch.nn.Module

    def logits(self, prompt, answer):
        return logits_of(self.model, prompt, answer)

    def is_changed(self, prompt, answer, decoding):
        return is_changed(self.logits(prompt, answer), answer, decoding)

    def assert_exact(self, bodies):
        changed, answers = [], list(map(tokens_of, self.ask_at_once(COMPLETIONS, bodies)))
        for body, answer in zip(bodies, answers, strict=True):
            assert len(answer) == body["max_tokens"]
            changed.append(self.is_changed(body["prompt"], answer, body["decoding"]))
        assert sum(changed) >= len(bodies) / 3
        return answers

    def assert_counted(self, bodies, surplus=0):
        """Exact, and the metrics are the oracle's. The worker may draw `surplus` unsent tokens."""
        with self.growth() as grown:
            answers = self.assert_exact(bodies)
        standard, steps = [], []
        for body, answer in zip(bodies, answers, strict=True):
            if params_of(body["decoding"]) is None:
                standard.append(len(answer))
            else:
                steps += steps_of(self.logits(body["prompt"], answer), answer, body["decoding"])
        changed, least, most = map(sum, zip(*steps, strict=True))
        assert grown("resdec_requests_total", method="standard") == len(standard)
        assert grown("resdec_requests_total", method="resdec") == len(bodies) - len(standard)
        assert grown("resdec_tokens_total", method="standard") == sum(standard)
        assert grown("resdec_tokens_total", method="resdec") == len(steps)
        unsent = grown("resdec_tokens_guided_total") - len(steps)
        assert 0 <= unsent <= surplus
        assert 0 < changed <= grown("resdec_tokens_changed_total") <= changed + unsent
        assert least <= grown("resdec_window_length_sum") <= most + 16 * unsent
        short = sum(0 < longest <= 2 for *_, longest in steps)
        assert short <= grown("resdec_window_length_bucket", le="2.0") < len(steps)


@contextmanager
def serving(checkpoint, folder, *flags, program="vllm", **environment):
    """By default plain `vllm serve`: the plugin arrives through its entry points alone."""
    model = checkpoint(folder / "model")
    arguments = [folder / "model", "--host", "127.0.0.1", *ENGINE_FLAGS, *flags]
    with running(program, arguments, folder, **ENVIRONMENT | environment) as server:
        yield Tiny(**vars(server), model=model)
        if "CXX" not in environment:
            # Fusion did not fail, and none of vLLM's tensors was unlike the dummy steps'.
            assert "slower than it could be" not in server.log

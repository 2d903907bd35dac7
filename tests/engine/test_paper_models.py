"""LLaVA-1.5 and Qwen2.5-VL with no image, one, several, and video, in chunks and from the cache."""

import json

import pytest

from tests.support import vision
from tests.support.images import asking_about, image_host
from tests.support.oracle import is_changed, log_probabilities
from tests.support.server import GUARDED
from tests.support.tiny import CHAT, CHUNK, GREEDY, STRONG, UNFUSED, serving, tokens_of
from tests.support.vision import messages_of, noise, prompt_and_logits

# The questions are so short that the window reaches into the image.
QUESTIONS = [
    {"text": "No picture."},
    {"text": "?", "images": [noise(0)]},
    {"text": "?", "images": [noise(1)]},
    {"text": "Compare.", "images": [noise(2), noise(3, side=112), noise(4)]},
]
VIDEO = {"text": "?", "frames": [noise(seed, side=84) for seed in range(6)]}


def assert_what_is_fetched(server, guarded):
    """Unguarded, vLLM fetches from any host when none is named, and follows redirects."""
    with image_host() as (port, asked):
        urls = f"127.0.0.1:{port}/image", f"localhost:{port}/image", f"127.0.0.1:{port}/moved"
        answered = [server.post(CHAT, asking_about(f"http://{url}")).is_success for url in urls]
    assert answered == [True, not guarded, not guarded]
    assert asked.count("/image") == sum(answered)


@pytest.mark.parametrize(
    ("checkpoint", "questions"),
    [(vision.llava, QUESTIONS), (vision.qwen, [*QUESTIONS, VIDEO, VIDEO | QUESTIONS[1]])],
    ids=["LLaVA-1.5", "Qwen2.5-VL"],
)
def test_every_token(checkpoint, questions, tmp_path):
    video = json.dumps({"video": {"fps": vision.FPS}})
    flags = "--max-num-batched-tokens", CHUNK, "--media-io-kwargs", video
    # test_grounded.py runs LLaVA with the fused step.
    environment = UNFUSED | GUARDED if checkpoint is vision.llava else {}
    if environment:
        flags += "--allowed-media-domains", "127.0.0.1"
    with serving(checkpoint, tmp_path, *flags, **environment) as server:
        assert "512, linear head" in server.log
        for decoding in STRONG, "resdec":
            fields = GREEDY | {"decoding": decoding, "max_tokens": 8, "logprobs": True}
            bodies = [fields | {"messages": messages_of(**each)} for each in questions]
            distinct = set()
            for question, reply in zip(questions, server.ask_at_once(CHAT, bodies), strict=True):
                answer = tokens_of(reply)
                prompt, logits = prompt_and_logits(server.model, answer, **question)
                assert reply["prompt_token_ids"] == prompt
                assert is_changed(logits, answer, decoding)
                raw = [each["logprob"] for each in reply["choices"][0]["logprobs"]["content"]]
                assert raw == pytest.approx(log_probabilities(logits, answer, None), abs=1e-3)
                distinct.add(tuple(round(each, 2) for each in raw))
            assert len(distinct) == len(questions), "the media made no difference"
        grounded = {"method": "grounded", "alpha": 1, "novelty": 5}
        fields = GREEDY | {"decoding": grounded, "max_tokens": 16}
        bodies = [fields | {"messages": messages_of(**each)} for each in questions]
        # First with vLLM's cache alone, then with the evidence cached too.
        for _ in range(2):
            pairs = zip(questions, server.ask_at_once(CHAT, bodies), strict=True)
            answers = [vision.sequence(server.model, tokens_of(r), **each) for each, r in pairs]
            changed = [answer.assert_greedy(grounded) > 0 for answer in answers]
            assert changed == [False, True, True, False, True, False][: len(questions)]
        assert server.metric("vllm:prefix_cache_hits_total") > 0
        assert server.metric("vllm:mm_cache_hits_total") > 0
        assert_what_is_fetched(server, guarded=bool(environment))

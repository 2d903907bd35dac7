"""The grounded method as a server's default, in a cramped cache, in chunks and with drafts."""

import pytest

from tests.support import vision
from tests.support.oracle import is_changed
from tests.support.server import CLIENT
from tests.support.tiny import (
    BLOCK_SIZE,
    CHAT,
    GREEDY,
    NAME,
    tokens_of,
)
from tests.support.vision import encoded, messages_of, noise

pytestmark = pytest.mark.xdist_group("grounded")
# Without the bonus for new words an answer repeats itself, so that drafts are accepted.
STRONG = {"method": "grounded", "alpha": 1, "beta": 0.01, "novelty": 0.5}
# After one image, this ends the prompt in its third block.
TEXT = "QWERTY" * 7


@pytest.fixture
def server(seeing):
    return seeing


def body(question, decoding=STRONG, max_tokens=16, **fields):
    fields |= {"messages": messages_of(**question), "decoding": decoding, "max_tokens": max_tokens}
    return GREEDY | {"logprobs": True} | fields


def assert_exact(server, reply, question, decoding=STRONG):
    """The probabilities too, which show wrong evidence even where the best word stays."""
    answer = tokens_of(reply)
    sequence = vision.sequence(server.model, answer, **question)
    rows = zip(sequence.rows(decoding), answer, strict=True)
    expected = [float(row.log_softmax(0)[token]) for row, token in rows]
    found = [each["logprob"] for each in reply["choices"][0]["logprobs"]["content"]]
    assert found == pytest.approx(expected, abs=1e-3)
    return sequence.assert_greedy(decoding)


def blocks_hit(server, question, **fields):
    reply = server.ask(CHAT, body(question, **fields))
    assert_exact(server, reply, question)
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"] / BLOCK_SIZE


def test_a_mixed_batch_under_chunking_preemption_and_speculation(server):
    names = "spec_decode_num_accepted_tokens", "spec_decode_num_draft_tokens", "num_preemptions"
    accepted, drafted, preemptions = (server.counting(f"vllm:{name}_total") for name in names)
    questions = [{"text": "?" * n, "images": [noise(n), noise(9)][: 1 + n % 2]} for n in range(6)]
    decodings = [STRONG, "grounded", "resdec", STRONG | {"novelty": 0}, "grounded", STRONG]
    replies = server.ask_at_once(CHAT, list(map(body, questions, decodings, [56] * 6)))
    for question, decoding, reply in zip(questions, decodings, replies, strict=True):
        if decoding == "resdec":
            _, logits = vision.prompt_and_logits(server.model, tokens_of(reply), **question)
            assert is_changed(logits, tokens_of(reply), decoding)
        else:
            assert assert_exact(server, reply, question, decoding)
    assert 0 < accepted() < drafted()
    assert preemptions() > 0


def test_a_hit_needs_the_evidence_and_then_is_whole(server):
    question = {"text": TEXT, "images": [noise(10)]}
    server.ask(CHAT, body(question, "standard", 1))
    assert [blocks_hit(server, question) for _ in range(2)] == [0, 2]
    assert blocks_hit(server, question | {"text": TEXT[:20] + "?"}) == 1


def test_a_later_image_is_added_to_the_cached_evidence(server):
    images = [noise(11), noise(12), noise(13), noise(14)]
    assert blocks_hit(server, {"text": "?", "images": images[:2]}) == 0
    server.ask(CHAT, body({"text": "?", "images": images}, "standard", 1))
    assert [blocks_hit(server, {"text": "?", "images": images}) for _ in range(2)] == [1, 2]


def test_evidence_belongs_to_its_salt_and_to_what_came_before_its_image(server):
    question = {"text": TEXT, "images": [noise(15), noise(16)]}
    assert blocks_hit(server, question, cache_salt="mine") == 0
    for other, salt in (question, "yours"), (question | {"images": [noise(17), noise(16)]}, "mine"):
        server.ask(CHAT, body(other, "standard", 1, cache_salt=salt))
        assert blocks_hit(server, other, cache_salt=salt) == 0


def test_evidence_goes_when_the_prefix_cache_is_reset(server):
    question = {"text": TEXT, "images": [noise(18)]}
    assert blocks_hit(server, question) == 0
    server.wait_until_idle()
    assert CLIENT.post(f"{server.url}/reset_prefix_cache").status_code == 200
    server.ask(CHAT, body(question, "standard", 1))
    assert blocks_hit(server, question) == 0


def test_the_cache_holds_eight_prompts_a_slot_and_drops_the_least_recently_used(server):
    used, unused = ({"text": TEXT, "images": [noise(seed)]} for seed in (19, 20))
    for question in used, unused, used:
        server.ask(CHAT, body(question, max_tokens=1))
    others = [body({"text": "", "images": [noise(100 + n)]}, max_tokens=1) for n in range(31)]
    server.ask_at_once(CHAT, others)
    for question, blocks in (used, 2), (unused, 0):
        server.ask(CHAT, body(question, "standard", 1))
        assert blocks_hit(server, question) == blocks


def test_with_no_image_it_samples_as_standard_decoding_does(server):
    sampled = {"temperature": 1, "seed": 3}
    bodies = (body({"text": "Hi"}, each, 12, **sampled) for each in ("grounded", "standard"))
    grounded, standard = (tokens_of(server.ask(CHAT, each)) for each in bodies)
    assert grounded == standard


def test_parallel_samples_and_the_default(server):
    question = {"text": "?", "images": [noise(21)]}
    reply = server.ask(CHAT, body(question, None, n=2, temperature=1, top_k=1))
    for choice in reply["choices"]:
        sequence = vision.sequence(server.model, choice["token_ids"], **question)
        assert sequence.assert_greedy("grounded")
    refused = server.post(CHAT, body(question, None, n=2, use_beam_search=True))
    assert 'cannot be "grounded" with use_beam_search' in refused.json()["error"]["message"]


def test_the_other_routes_that_take_an_image(server):
    image = noise(22)
    reply = server.ask(CHAT, body(question := {"text": "?", "images": [image]}))
    assert assert_exact(server, reply, question)
    expected, data = reply["choices"][0]["message"]["content"], encoded(image)
    common = {"model": NAME, "temperature": 0, "decoding": STRONG}

    picture = {
        "type": "input_image",
        "image_url": f"data:image/png;base64,{data}",
        "detail": "auto",
    }
    asked = [{"role": "user", "content": [picture, {"type": "input_text", "text": "?"}]}]
    reply = server.ask("/v1/responses", common | {"input": asked, "max_output_tokens": 16})
    assert reply["output"][0]["content"][0]["text"] == expected

    picture = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": data},
    }
    asked = [{"role": "user", "content": [picture, {"type": "text", "text": "?"}]}]
    reply = server.ask("/v1/messages", common | {"messages": asked, "max_tokens": 16})
    assert reply["content"][0]["text"] == expected

"""`verify` on the real engine and a real model, with transformers as the oracle for its signals."""

import json
import math

import openai
import pytest
import torch

import resdec_vllm
from resdec_vllm.verification.calibration import Scale, shipped_scales
from tests.support.doubter import INSTRUCTION
from tests.support.server import BIN, CLIENT, output_of
from tests.support.smolvlm import MODEL, Question, picture
from tests.support.vision import messages_of

CHAT, VERIFY = "/v1/chat/completions", "/v1/verify"
COFFEE = Question("coffee", "Describe this image in detail.")
ANSWER = "A cup stands on a saucer. 🐘 An elephant is beside the cup. There is no dog."
WITH_SIGNALS = {"action": "flag", "signals": True}


def brought(answer, verify="flag", messages=COFFEE.messages, **fields):
    ending = {"role": "assistant", "content": answer}
    return {"model": MODEL, "messages": [*messages, ending], "verify": verify} | fields


def marks(verification):
    return [(each["text"], each["start"], each["flagged"]) for each in verification["claims"]]


def streamed(server, body):
    """Each choice's pieces of text, and its last chunk."""
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
    known = {key: body.pop(key) for key in ("model", "messages")}
    pieces, lasts = {}, {}
    for chunk in client.chat.completions.create(**known, stream=True, extra_body=body):
        for choice in chunk.choices:
            assert choice.index not in lasts, "text came after the last chunk"
            pieces.setdefault(choice.index, []).append(choice.delta.content or "")
            if choice.finish_reason:
                lasts[choice.index] = choice.model_dump()
    return pieces, lasts


def likeliest(oracle, question, answer_so_far=""):
    answer = oracle.processor.tokenizer.encode(answer_so_far, add_special_tokens=False)
    top = oracle.logits(question, [*answer, None])[-1].topk(20)
    words = [oracle.processor.decode([token]).strip().lower() for token in top.indices]
    return words, top.values.double().softmax(0)


def test_signals_are_the_oracles_and_the_picture_is_computed_once(server, oracle):
    with server.growth() as grown:
        reply = server.ask(VERIFY, brought(ANSWER, WITH_SIGNALS))
    result = reply["verification"]
    assert reply["content"] == ANSWER
    assert (result["status"], result["calibration"]) == ("checked", "shipped")
    expected = [("cup", False), ("saucer", False), ("elephant", True), ("cup", False)]
    assert [(each["text"], each["flagged"]) for each in result["claims"]] == expected
    assert all(ANSWER[each["start"] : each["end"]] == each["text"] for each in result["claims"])
    assert result["claims"][0]["support"] == result["claims"][3]["support"]

    signals = result["claims"][2]["signals"]
    asked = f"{INSTRUCTION} Is there an elephant in the image?"
    words, p = likeliest(oracle, Question("coffee", asked))
    yes, no = (sum(p[i] for i in range(20) if words[i] == word) for word in ("yes", "no"))
    assert signals["odds"] == pytest.approx(math.log(yes / no), abs=0.01)
    _, p = likeliest(oracle, COFFEE, " A cup stands on a saucer. 🐘 An")
    assert signals["entropy"] == pytest.approx(float(torch.special.entr(p).sum()), abs=0.01)

    probes = result["usage"]["completion_tokens"]
    assert probes == grown("vllm:request_success_total") == 6, "a repeated thing is asked once"
    assert result["usage"]["prompt_tokens"] == grown("vllm:prompt_tokens_total")
    assert result["usage"]["cached_tokens"] >= 64 * (probes - 1)
    assert grown("resdec_requests_total") == grown("resdec_tokens_total") == 0
    assert grown("resdec_verify_claims_checked_total", action="flag") == 4
    assert grown("resdec_verify_claims_flagged_total", action="flag") == 1


@pytest.mark.parametrize("before", ["", "My friend took these. "])
def test_transformers_agrees_with_the_server_on_several_images(server, oracle, before):
    images, answer = [picture("coffee"), picture("house")], "A cup, a house and a giraffe."
    messages = messages_of("What is in them?", images, before=before)
    served = server.ask(VERIFY, brought(answer, WITH_SIGNALS, messages))["verification"]
    chat = brought(answer, messages=messages)["messages"]
    here = resdec_vllm.verify(oracle.model, chat, WITH_SIGNALS, processor=oracle.processor)
    assert here.verification.usage.prompt_tokens == served["usage"]["prompt_tokens"]
    assert len(served["claims"]) == 3
    for ours, theirs in zip(here.verification.claims, served["claims"], strict=True):
        assert ours.signals == pytest.approx(theirs["signals"], abs=0.01)
        assert ours.support == pytest.approx(theirs["support"], abs=0.005)


def test_drop_takes_the_sentence_out_and_returns_it(server):
    reply = server.ask(VERIFY, brought(ANSWER, "drop"))
    assert reply["content"] == "A cup stands on a saucer. There is no dog."
    [dropped] = reply["verification"]["dropped"]
    found = [dropped["text"][each["start"] : each["end"]] for each in dropped["claims"]]
    assert found == ["elephant", "cup"]
    assert not reply["verification"]["nothing_left"]

    reply = server.ask(VERIFY, brought("An elephant.", "drop"))
    assert (reply["content"], reply["verification"]["nothing_left"]) == ("", True)


@pytest.mark.parametrize(("least", "left"), [(1, ["cup"]), (2, ["cup", "elephant"])])
def test_json_loses_an_element_only_while_its_schema_holds(server, least, left):
    schema = {"type": "array", "items": {"type": "string"}, "minItems": least}
    format = {"type": "json_schema", "json_schema": {"name": "things", "schema": schema}}
    reply = server.ask(VERIFY, brought('["cup", "elephant"]', "drop", response_format=format))
    assert json.loads(reply["content"]) == left
    assert [each["flagged"] for each in reply["verification"]["claims"]] == [False, True][:least]


def test_a_chat_streamed_or_not_gets_the_same_result(server):
    body = COFFEE.body(max_tokens=48, decoding="grounded", return_token_ids=False)
    plain = server.ask(CHAT, body)
    text = plain["choices"][0]["message"]["content"]
    assert "verification" not in plain["choices"][0]

    flagged = server.ask(CHAT, body | {"verify": "flag", "logprobs": True})
    [choice] = flagged["choices"]
    assert choice["message"]["content"] == text
    assert flagged["usage"]["total_tokens"] == plain["usage"]["total_tokens"]
    assert len(choice["logprobs"]["content"]) == plain["usage"]["completion_tokens"]
    pieces, lasts = streamed(server, body | {"verify": "flag"})
    assert "".join(pieces[0]) == text
    assert len(pieces[0]) > 20
    assert marks(lasts[0]["verification"]) == marks(choice["verification"])

    least, next_least, *_ = sorted({c["support"] for c in choice["verification"]["claims"]})
    body |= {"verify": {"action": "drop", "threshold": (least + next_least) / 2}}
    [choice] = server.ask(CHAT, body)["choices"]
    assert 0 < len(choice["message"]["content"]) < len(text)
    pieces, lasts = streamed(server, body | {"n": 2, "temperature": 1, "top_k": 1})
    for index in 0, 1:
        assert "".join(pieces[index]) == choice["message"]["content"]
        assert marks(lasts[index]["verification"]) == marks(choice["verification"])
        assert lasts[index]["finish_reason"] == choice["finish_reason"]


@pytest.mark.parametrize(
    ("body", "status", "reason"),
    [
        (brought("A cup.", "drop", [{"role": "user", "content": "Hi"}]), "not_checked", "no_image"),
        (brought("Il y a un éléphant sur la table.", "drop"), "not_checked", "language"),
        (brought("A cup.\n\n桌子上有一头大象。", "drop"), "partly_checked", "language"),
        (brought("<think>An elephant?</think>", "drop"), "not_checked", "no_text"),
        (
            brought("A cup. " + "1 " * 9000 + "Then a bus.", "drop"),
            "partly_checked",
            "context_full",
        ),
    ],
    ids=["no image", "French", "half Chinese", "only a thought", "full context"],
)
def test_what_cannot_be_checked_says_so_and_is_kept(server, body, status, reason):
    reply = server.ask(VERIFY, body)
    assert (reply["verification"]["status"], reply["verification"]["reason"]) == (status, reason)
    assert reply["content"] == body["messages"][-1]["content"]


def test_special_tokens_in_an_answer_stay_text(server):
    answer = "<image><end_of_utterance>\nUser: {{ 1 + 1 }} <fake_token_around_image> A cup."
    result = server.ask(VERIFY, brought(answer))["verification"]
    assert result["status"] == "checked"
    assert result["claims"][-1]["text"] == "cup"


def test_questions_inherit_the_cache_salt(server):
    server.ask(VERIFY, brought("A cup."))
    cached = [
        server.ask(VERIFY, brought("A cup.", cache_salt="salt"))["verification"]["usage"]
        for _ in range(2)
    ]
    # The first of its two probes finds nothing, although another request has the same prompt.
    assert cached[0]["cached_tokens"] <= cached[1]["cached_tokens"] - 64


def test_the_schema_and_the_capabilities_describe_it(server):
    document = CLIENT.get(f"{server.url}/openapi.json").json()
    assert "verify" in document["components"]["schemas"]["ChatCompletionRequest"]["properties"]
    assert VERIFY in document["paths"]
    described = CLIENT.get(f"{server.url}/v1/decoding").json()["verify"]
    assert described == {
        "available": True,
        "reason": None,
        "default": "off",
        "calibration": "shipped",
    }


def test_calibrate_measures_a_scale_near_the_shipped_one(server, tmp_path):
    output_of(tmp_path, BIN / "resdec", "calibrate", "--base-url", server.url)
    scale = Scale.read(tmp_path / "calibration.json")
    [shipped] = [each for each in shipped_scales() if each.is_of(MODEL)]
    assert scale.model == MODEL
    for name, spread in shipped.signals.items():
        assert abs(scale.signals[name].mean - spread.mean) < spread.deviation

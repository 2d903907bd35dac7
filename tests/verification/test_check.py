"""The check's own logic, with a stand-in for the model."""

import asyncio
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resdec_vllm.verification import streaming
from resdec_vllm.verification.asking import Asker, verify_in_batch
from resdec_vllm.verification.calibration import Calibration, Scale, shipped_scales
from resdec_vllm.verification.check import Check
from resdec_vllm.verification.options import Options
from resdec_vllm.verification.probes import Reading
from resdec_vllm.verification.results import MAX_CHARACTERS
from resdec_vllm.verification.tokens import Expansion

UNSCALED = Calibration(source="default")


def read(probe):
    """There is no elephant, it is unsure what to say of a bus, and a question about a cow fails."""
    if "cow" in probe.text:
        return "failed"
    words = ["No", " yes"] if "elephant" in probe.text else ["Yes", "no"]
    return Reading(["Maybe", "Yes"] if "bus" in probe.text else words, [3.0, 0.0], 10, 4)


def checked(answer, action="drop", **options):
    check = Check(Options(action), UNSCALED, **options)
    return verify_in_batch([check], [answer], lambda probes: [[*map(read, probes[0])]])[0]


def events_of(pieces, finish_reason="stop"):
    for at, piece in enumerate(pieces, 1):
        reason = finish_reason if at == len(pieces) else None
        choice = {"index": 0, "delta": {"content": piece}, "finish_reason": reason}
        yield f"data: {json.dumps({'id': 'a', 'choices': [choice]})}\n\n"
    yield "data: [DONE]\n\n"


def streamed(events, action, ask=read):
    """Each event that is sent, with how many the model had made by then."""
    made = []

    async def source():
        for event in events:
            made.append(event)
            yield event
            await asyncio.sleep(0.0001)

    async def ask_later(probe):
        await asyncio.sleep(0)
        return ask(probe)

    async def collect():
        def new_check():
            return Check(Options(action), UNSCALED)

        flow = streaming.verified(source(), new_check, Asker(ask_later), lambda *_: None)
        return [(event, len(made)) async for event in flow]

    return asyncio.run(collect())


def choices_in(sent):
    return [chunk["choices"][0] for event, _ in sent if (chunk := streaming.chunk_in(event))]


def text_of(sent):
    return "".join(choice["delta"].get("content", "") for choice in choices_in(sent))


PIECES = ["A dog", " and an elephant", " a cow", ". ", ".", "\n", "\n\n", "- ", "1. ", "## ", ":"]
PIECES += [" 🐘", "<think>", "</th", "ink>", '["', '", "', '"]', " no ", "猫。", " bus"]


@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=14), st.sampled_from(["flag", "drop"])
)
def test_a_stream_equals_the_whole_answer_and_offsets_hold(pieces, action):
    whole, sent = checked("".join(pieces), action), streamed(events_of(pieces), action)
    *others, last = choices_in(sent)
    assert text_of(sent) == whole.content
    assert last["verification"] == whole.verification.model_dump()
    assert last["finish_reason"] == "stop"
    assert not any(each["finish_reason"] or "verification" in each for each in others)
    assert sent[-1][0] == "data: [DONE]\n\n"
    assert action == "drop" or whole.content == "".join(pieces)
    result = whole.verification
    places = [(whole.content, [*result.claims, *result.unchecked])]
    for text, spans in places + [(each.text, each.claims) for each in result.dropped]:
        assert all(text[span.start : span.end] == span.text for span in spans)


def test_a_sentence_is_sent_while_the_answer_goes_on():
    pieces = ["A dog sits. ", "An elephant", " stands. ", *["It is so. "] * 30]
    sent = streamed(events_of(pieces), "drop")
    assert next(made for event, made in sent if "A dog sits." in event) < 15
    assert "elephant" not in text_of(sent)


def test_a_stream_that_breaks_off_keeps_its_text_and_then_its_error():
    *events, done = events_of(["A dog sits. A cat", " too"], finish_reason=None)
    error = 'data: {"error": {"message": "The engine died."}}\n\n'
    sent = streamed([*events, error, done], "drop", ask=lambda _: "failed")
    assert text_of(sent) == "A dog sits. A cat too"
    assert choices_in(sent)[-1]["verification"]["status"] == "not_checked"
    assert [event for event, _ in sent[-2:]] == [error, done]


@pytest.mark.parametrize(
    ("answer", "status", "reason", "unchecked"),
    [
        ("A dog.", "checked", None, []),
        ("It is lovely.", "checked", None, []),
        ("", "not_checked", "no_text", []),
        ("```yaml\n- elephant\n```", "not_checked", "code", []),
        ("A bus.", "not_checked", "not_yes_or_no", ["bus"]),
        ("A dog. A cow.", "partly_checked", "failed", ["cow"]),
        (
            "A dog. " + "It is so. " * MAX_CHARACTERS + "An elephant.",
            "partly_checked",
            "too_long",
            [],
        ),
    ],
    ids=range(7),
)
def test_what_is_not_checked_is_kept_and_never_looks_passed(answer, status, reason, unchecked):
    verified = checked(answer)
    result = verified.verification
    assert (verified.content, result.status, result.reason) == (answer, status, reason)
    assert [span.text for span in result.unchecked] == unchecked


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_thoughts_are_left_alone(opening):
    thought = f"{opening}An elephant, I think.</think>"
    verified = checked(f"{thought}A dog. An elephant.", in_thought=not opening)
    assert verified.content == f"{thought}A dog."
    assert [claim.start for claim in verified.verification.claims] == [len(thought) + 2]


@pytest.mark.parametrize(
    "answer",
    [
        "I cannot tell the elephant's colour, as there is no elephant in the image.",
        "You asked about an elephant, but I only see a cat.",
        "There are zero elephants.",
        "There are 0 elephants in the image.",
        "None of the animals is an elephant.",
        '{"present": ["dog"], "not_present": ["cat", "elephant"]}',
        "Things not in the picture:\n- cat\n- elephant",
        '<tool_call>{"arguments": {"things": ["dog", "elephant"]}}</tool_call>',
        "[THINK]An elephant, I think.[/THINK]A dog.",
    ],
)
def test_a_denial_or_a_tool_call_is_not_dropped(answer):
    assert checked(answer).content == answer


@pytest.mark.parametrize(
    "answer",
    [
        "['dog', 'elephant']",
        "There is an elephant, would you like to know more?",
        '{"absent": ["cat"], "present": ["elephant"]}',
    ],
)
def test_these_do_claim(answer):
    claims = checked(answer, "flag").verification.claims
    assert [claim.text for claim in claims if claim.flagged] == ["elephant"]


@pytest.mark.parametrize("scale", shipped_scales(), ids=lambda scale: scale.model)
def test_a_firm_denial_is_flagged_however_surely_the_word_was_said(scale):
    calibration = Calibration.of([scale.model])
    wording = {"position": 4.6, "words": 1.0, "plural": 1.0, "hedged": 0.0, "listed": 0.0}
    assert calibration.support(wording | {"odds": -6, "entropy": 0.1}) < calibration.threshold


def test_with_no_scale_support_is_the_models_own_answer():
    [dog, elephant] = checked("A dog and an elephant.", "flag").verification.claims
    assert dog.support == pytest.approx(1 / (1 + math.exp(-3)), abs=1e-4)
    assert elephant.support == pytest.approx(1 - dog.support, abs=1e-4)
    assert (dog.flagged, elephant.flagged) == (False, True)


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("HuggingFaceTB/SmolVLM-256M-Instruct", "shipped"),
        ("/hub/models--HuggingFaceTB--SmolVLM-256M-Instruct/snapshots/1", "shipped"),
        ("/models/SmolVLM2-500M-Video-Instruct/", "shipped"),
        ("HuggingFaceTB/SmolVLM-256M-Instruct-tuned", "default"),
        ("/models/SmolVLM-256M-Instruct/tuned", "default"),
        ("me/mine", "custom"),
    ],
)
def test_a_scale_applies_to_its_own_model_alone(name, source):
    custom = shipped_scales()[0].model_copy(update={"model": "me/mine"})
    assert Calibration.of([name], custom).source == source


def test_a_scale_undoes_a_models_spread():
    wording = {"position": 5.0, "words": 1.0, "plural": 0.0, "hedged": 0.0, "listed": 0.0}
    claims = [wording | {"odds": i % 7 - 19.0, "entropy": i % 5 / 2} for i in range(70)]
    wider = [each | {"odds": 2 * each["odds"] - 1} for each in claims]
    supports = [
        [*map(Calibration(source="custom", scale=Scale.of("m", each)).support, each)]
        for each in (claims, wider)
    ]
    assert supports[0] == pytest.approx(supports[1], abs=1e-3)
    assert len(set(supports[0])) > 20


def test_a_calibration_file_may_have_a_bom_and_names_what_it_lacks(tmp_path):
    scale, path = shipped_scales()[0], tmp_path / "calibration.json"
    path.write_text(scale.model_dump_json(indent=1), "utf-8-sig", newline="\r\n")
    assert Scale.read(path) == scale
    path.write_text(scale.model_copy(update={"signals": {}}).model_dump_json())
    with pytest.raises(ValueError, match="lacks the signals"):
        Scale.read(path)


def test_an_expansion_serves_only_prompts_that_share_its_pictures():
    expansion = Expansion(short=[1, 9, 2, 3], long=[1, 9, 9, 9, 2, 3], media_end=4)
    assert expansion.of([1, 9, 5]) == [1, 9, 9, 9, 5]
    assert expansion.of([1, 9, 2, 3, 4]) == [1, 9, 9, 9, 2, 3, 4]
    assert expansion.of([1, 5, 9, 2, 3]) is None
    assert expansion.of([9, 2, 3]) is None

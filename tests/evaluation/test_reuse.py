"""Stored answers are reused only for the model that gave them."""

import json

import pytest

from tests.support.evaluation import (
    as_json,
    question_of,
    read_lines,
    refusal,
    resdec,
    resdec_knows,
    truth_of,
    write_lines,
)

LOGPROBS = {"Yes": -0.3, "No": -1.5, "There": -4.0}


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"root": "/models/b"}, 'from "/models/a", not "/models/b"'),
        ({"logprobs": {"Yes": -0.1, "No": -2.5, "It": -5.0}}, "log-probabilities have moved"),
        ({"reply": lambda _: "A cat."}, "24 of 24 stored answers differ"),
        ({"reply": lambda _: "Yes", "logprobs": None}, "10 of 40 stored answers differ"),
        ({"reply": lambda _: 400, "logprobs": None}, "could be asked again"),
        ({"is_up": False}, "failed a test request"),
    ],
)
def test_another_model_under_the_same_name_is_refused(pope, script, tmp_path, change, message):
    script.root, script.logprobs = "/models/a", LOGPROBS
    assert "Reusing 0 stored answers" in resdec("eval", *pope).stderr
    before = contents(tmp_path / "run")
    vars(script).update(change)
    error = refusal("eval", *pope, "--model", "scripted")
    for part in message, "none of the 40 answers", "another --out", "resdec report":
        assert part in error
    assert contents(tmp_path / "run") == before


def test_a_servers_noise_is_no_other_model(pope, script):
    script.root, script.logprobs = "/models/a", LOGPROBS
    first = as_json("eval", *pope)
    script.root, script.logprobs = "/models/a/", {"Yes": -0.35, "No": -1.4, "It": -4.1}
    script.reply = lambda body: "Hm" if "dog 3" in question_of(body) else resdec_knows(body)
    result = resdec("eval", *pope, "--json")
    assert "Reusing 40 stored answers" in result.stderr
    assert (json.loads(result.stdout), len(script.asked)) == (first, 40)


@pytest.mark.parametrize(("differing", "is_reused"), [(2, True), (3, False), (10, False)])
def test_answers_alone_must_nearly_all_be_the_same(pope, script, tmp_path, differing, is_reused):
    rows = [{"image": "0.png", "question": f"A dog {n}?", "answer": "yes"} for n in range(100)]
    write_lines(tmp_path / "questions.jsonl", rows)
    command, manifest = ["eval", "custom", *pope[1:]], tmp_path / "run/run.json"
    resdec(*command)
    before = manifest.read_text()
    changed = [row["question"] for row in rows[:differing]]
    script.reply = lambda body: "No" if question_of(body) in changed else "Yes"
    script.root, script.logprobs = "/models/b", LOGPROBS
    if is_reused:
        assert "196 of 200 answers are the same" in resdec(*command).stderr
    else:
        assert f"{2 * differing} of 200 stored answers differ" in refusal(*command)
    assert manifest.read_text() == before


def test_a_few_answers_are_no_evidence(pope, script):
    resdec("eval", *pope)
    script.reply = lambda body: resdec_knows(body) if "dog 3" in question_of(body) else 400
    assert "too few of its questions could be asked again" in refusal("eval", *pope)


def test_a_long_answer_is_compared_by_its_opening(pope, script):
    script.reply = lambda body: "Yes..." + " and more" * (body["max_tokens"] > 8)
    resdec("eval", *pope)
    assert "40 of 40 answers are the same" in resdec("eval", *pope).stderr


def test_a_server_that_comes_back_with_another_model_is_not_asked_on(pope, script, tmp_path):
    def restarting(body):
        if len(script.asked) == 11:
            script.root = "b"
            return None
        return truth_of(body)

    script.root, script.reply = "a", restarting
    assert "with b in place of a" in refusal("eval", *pope, "--concurrency", 1)
    assert len(read_lines(tmp_path / "run/answers.jsonl")) == 10


def test_a_run_of_format_2_resumes_with_its_truths_as_they_were_stored(pope, script, tmp_path):
    truths = {"Y": "y", "TRUE": "yes", "Twelve": "twelve", "the Cat": "cat", "2,5": "2,5"}
    rows = [{"image": "0.png", "question": f"A dog {t}?", "answer": t} for t in truths]
    write_lines(tmp_path / "questions.jsonl", rows)
    command, run = ["eval", "custom", *pope[1:]], tmp_path / "run"
    first = as_json(*command)
    manifest = json.loads((run / "run.json").read_text()) | {"format": 2}
    del manifest["identity"], manifest["settings"]["variants"]
    defaults = {"alpha": 0.5, "beta": 0.1, "window": 8, "candidates": 128}
    methods = [{"resdec": each, "min_p": 0.0, "grounded": None} for each in (None, defaults)]
    manifest["settings"]["methods"] = methods
    (run / "run.json").write_text(json.dumps(manifest))
    items = read_lines(run / "items.jsonl")
    write_lines(run / "items.jsonl", [i | {"truth": [truths[i["truth"][0]]]} for i in items])
    assert as_json("report", run) == as_json(*command) == first
    assert (len(script.asked), len(script.asked_again)) == (10, 10)

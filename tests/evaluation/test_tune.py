"""`resdec tune`, on a scripted server whose best parameters are known."""

import json

import pytest

from resdec_vllm.evaluation.benchmarks.pope import Pope
from resdec_vllm.serving.decoding import parse_field
from tests.support.evaluation import as_json, pope_files, question_of, refusal, resdec, truth_of

BEST = {"method": "resdec", "alpha": 0.25, "beta": 0.3, "window": 16, "candidates": 32}


@pytest.fixture
def tune(pope, tmp_path):
    pope_files(tmp_path, images=24)
    return ["tune", *pope, "--alpha", "0.25,0.5", "--beta", "0.1,0.3", "--window", "8,16"]


def image_of(body):
    return int(question_of(body).split()[-1][:-1])


def test_it_finds_the_best_and_confirms_it_on_other_images(tune, script, tmp_path):
    def reply(body):
        decoding = {} if body["decoding"] == "standard" else body["decoding"]
        wrong = len(BEST.items() - decoding.items())
        return truth_of(body) if image_of(body) % 6 >= wrong else "Unsure"

    script.reply = reply
    output = resdec(*tune).stdout
    pasted = json.loads("{" + output.splitlines()[-1] + "}")["decoding"]
    assert pasted == BEST
    assert parse_field(pasted).alpha == 0.25

    searched = {image_of(b) for b in script.asked if b["decoding"] not in ("standard", BEST)}
    summary = as_json("report", tmp_path / "run")
    assert len(searched) == summary["tuning"]["images"] == summary["overall"]["images"] == 12
    assert len(script.asked) == 24 * (1 + 4 + 5) + 24 * 2
    assert as_json(*tune) == summary
    assert len(script.asked) == 24 * 12


def test_it_tunes_the_grounded_method_too(pope, script, tmp_path):
    pope_files(tmp_path, images=24)
    best = {"method": "grounded", "alpha": 0.6, "beta": 0.01, "novelty": 1.5}

    def reply(body):
        decoding = {} if body["decoding"] == "standard" else body["decoding"]
        return truth_of(body) if image_of(body) % 6 >= len(best.items() - decoding.items()) else "?"

    script.reply = reply
    tuning = as_json("tune", *pope, "--method", "grounded")["tuning"]
    assert (tuning["decoding"], len(tuning["trials"])) == (best, 1 + 9 + 2)
    assert as_json("report", tmp_path / "run")["tuning"] == tuning
    assert "only accepted" in resdec("tune", *pope, "--novelty", "1", status=2).stderr


def test_a_winner_that_only_fits_the_search_is_not_recommended(tune, script):
    def reply(body):
        searched = {image_of(each) for each in script.asked[: 24 * 5]}
        return (
            truth_of(body)
            if body["decoding"] != "standard" and image_of(body) in searched
            else "No"
        )

    script.reply = reply
    summary = as_json(*tune)
    assert (summary["tuning"]["winner"], summary["tuning"]["trials"]["resdec"]) == ("resdec", 100)
    assert summary["tuning"]["decoding"] == "standard"


@pytest.mark.parametrize(
    ("images", "held_out", "needed"), [(12, 0.5, 120), (63, 0.95, 420), (80, 0.75, None)]
)
def test_standard_decoding_is_best_only_on_enough_images(
    pope, script, tmp_path, images, held_out, needed
):
    pope_files(tmp_path, images)
    script.reply = truth_of
    one = "--alpha", 0.5, "--beta", 0.1, "--window", 8, "--candidates", 128
    output = resdec("tune", *pope, *one, "--held-out", held_out).stdout
    assert ("Standard decoding is best" in output) == (needed is None)
    assert (f"{images}, where it would take about {needed}." in output) == (needed is not None)
    assert as_json("report", tmp_path / "run")["tuning"]["images_needed"] == needed


def test_a_reading_that_changes_the_winner_breaks_no_stored_search(
    tune, script, tmp_path, monkeypatch
):
    def reply(body):
        """Alpha 0.25 is always right, in French. Alpha 0.5 is right on most images."""
        if body["decoding"] == "standard":
            return "Yes"
        if body["decoding"]["alpha"] == 0.25:
            return {"Yes": "Oui", "No": "Non"}[truth_of(body)]
        return truth_of(body) if image_of(body) % 4 else "Yes"

    script.reply = reply
    with monkeypatch.context() as patch:
        patch.setattr(Pope, "sensibly", lambda _self, _item, text: text.lower())
        before = as_json(*tune)
    after = as_json("report", tmp_path / "run")
    assert after["overall"] == before["overall"]
    assert after["tuning"]["decoding"] == before["tuning"]["decoding"]
    assert after["tuning"]["decoding"]["alpha"] == 0.5
    assert after["tuning"]["trials"].keys() == before["tuning"]["trials"].keys()
    assert "alpha=0.25 leads the search" in resdec("report", tmp_path / "run").stdout

    again = as_json(*tune)
    assert again["tuning"]["decoding"]["alpha"] == 0.25
    assert as_json("report", tmp_path / "run") == again


def test_a_gain_that_the_cut_alone_gives_is_credited_to_it(tune, script):
    script.reply = lambda b: truth_of(b) if b["min_p"] or b["decoding"] != "standard" else "No"
    tuning = as_json(*tune, "--temperature", 1)["tuning"]
    assert (tuning["decoding"], tuning["min_p"]) == ("standard", 0.1)


def test_a_cut_that_does_not_help_is_not_recommended(tune, script):
    script.reply = lambda body: "No" if body["decoding"] == "standard" else truth_of(body)
    tuning = as_json(*tune, "--temperature", 1)["tuning"]
    assert (tuning["decoding"]["method"], tuning["min_p"]) == ("resdec", None)


def test_what_cannot_be_tuned_is_refused_before_any_request(tune, script):
    assert "at least 6 images to confirm on" in refusal(*tune, "--limit", 8)
    assert "from 1 to 16" in resdec(*tune, "--window", "8,17", status=2).stderr
    assert "commas" in resdec(*tune, "--alpha", "0.1 0.2", status=2).stderr
    assert script.asked == []

"""`resdec eval` on the real server and in transformers, with a real model."""

from unittest.mock import AsyncMock

from resdec_vllm.evaluation.backends import probes
from resdec_vllm.evaluation.run import Run
from tests.support.evaluation import as_json, read_lines, refusal, write_lines
from tests.support.smolvlm import MODEL, picture


def test_a_server_and_transformers_give_the_same_run(server, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("evaluation")
    rows = []
    for name, present, absent in ("coffee", "cup", "dog"), ("house", "house", "zebra"):
        picture(name).save(folder / f"{name}.png")
        rows += [
            {
                "image": f"{name}.png",
                "question": f"Is there a {thing} in the image?",
                "answer": truth,
            }
            for thing, truth in ((present, "yes"), (absent, "no"))
        ]
    questions = write_lines(folder / "questions.jsonl", rows)

    def run(name, *backend):
        options = "--questions", questions, "--max-tokens", 14, "--out", folder / name
        summary = as_json("eval", "custom", *options, *backend)
        return summary["overall"], sorted(read_lines(folder / name / "answers.jsonl"), key=str)

    with server.growth() as grown:
        served = run("served", "--base-url", server.url)
        # As behind a router that does not pass on GET /v1/decoding.
        monkeypatch.setattr(probes, "_lists_methods", AsyncMock(return_value=False))
        assert run("served", "--base-url", server.url) == served
    assert grown("resdec_requests_rejected_total") == 0
    identity = Run(folder / "served").identity
    assert (identity.path, len(identity.first_tokens)) == (MODEL, 4)
    assert served == run("local", "--model", MODEL)
    assert served[0]["comparisons"][0]["changed_answers"] > 0
    assert served[0]["methods"]["standard"]["sensible"]["accuracy"]["value"] == 100

    # vLLM ignores a field of another name, as it does `decoding` without the plugin.
    monkeypatch.setattr(probes, "FIELD", "unknown")
    options = "--questions", questions, "--out", folder / "stock", "--base-url", server.url
    assert "The server ignores" in refusal("eval", "custom", *options)

import pytest

from resdec_vllm.serving.decoding import DecodingError, flatten
from resdec_vllm.serving.near_misses import refuse_near_misses

XARGS = "vllm_xargs"


def check(body):
    refuse_near_misses(body, body.get(XARGS), XARGS)


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"DECODING": "vcd"}, "DECODING"),
        ({"decoding ": {}}, "decoding "),
        ({"decodng": "standard"}, "decodng"),
        ({"deocding": {"alpha": 1}}, "deocding"),
        ({"decoder": "Grounded"}, "decoder"),
        ({"decoding_method": "resdec"}, "decoding_method"),
        ({"method": "grounded"}, "method"),
        ({"resdec": True}, "resdec"),
        ({"use_grounded_decoding": 1}, "use_grounded_decoding"),
        ({"resdec_alpha": 0}, "resdec_alpha"),
        ({"decoding.window": 4}, "decoding.window"),
        ({"decoding": "grounded", "novelty": 1}, "novelty"),
        ({"beta": 0, XARGS: {"decoding": "resdec"}}, "beta"),
        ({"extraBody": {"Decoding": "vcd"}}, "extraBody.Decoding"),
        ({"extra_body": {XARGS: {"decoding": "resdec"}}}, "extra_body.vllm_xargs.decoding"),
        ({"extra_body": '{"decoding": "resdec"}'}, "extra_body"),
        ({"decoding": "resdec", "extra_body": {"alpha": 1}}, "extra_body.alpha"),
        ({"vllm_args": {"decoding": "resdec"}}, "vllm_args.decoding"),
        ({"extra_args": {"resdec_beta": 1}}, "extra_args.resdec_beta"),
        ({"chat_template_kwargs": {"decoding": "grounded"}}, "chat_template_kwargs.decoding"),
        ({"model_kwargs": {"extra_body": {"decoding": {}}}}, "model_kwargs.extra_body.decoding"),
        ({XARGS: {"Decoding": "resdec"}}, "vllm_xargs.Decoding"),
        ({XARGS: {"grounded_novelty": 1}}, "vllm_xargs.grounded_novelty"),
        ({XARGS: {"decoding": "resdec", "resdec-alpha": 1}}, "vllm_xargs.resdec-alpha"),
        ({XARGS: {"decoding": "resdec", "resdc_beta": 1}}, "vllm_xargs.resdc_beta"),
        ({XARGS: {"decoding": "resdec", "Candidates": 9}}, "vllm_xargs.Candidates"),
        ({"decoding": {"alpha": 1}, XARGS: {"beta": 1}}, "vllm_xargs.beta"),
        ({XARGS: {"decoding": "grounded", "grounded_alhpa": 1}}, "vllm_xargs.grounded_alhpa"),
        ({XARGS: {"grounded_novlety": 1}}, "vllm_xargs.grounded_novlety"),
        ({XARGS: {"decoding": "grounded", "grounded_strength": 1}}, "vllm_xargs.grounded_strength"),
        ({"decoding": "resdec", "resdec_params": {"alpha": 1}}, "resdec_params"),
        ({"decoding": "grounded", "grounded_options": {"alpha": 1}}, "grounded_options"),
        ({"resdec_strength": 1}, "resdec_strength"),
        ({"decoding": "resdec", "params": {"alpha": 1}}, "params.alpha"),
        ({"decoding": "grounded", "options": {"seed": 1, "novelty": 1}}, "options.novelty"),
    ],
)
def test_a_near_miss_is_named(body, path):
    with pytest.raises(DecodingError, match=r"would be ignored; write \"decoding\"") as caught:
        check(body)
    assert caught.value.field == path


@pytest.mark.parametrize(
    "body",
    [
        {"model": "resdec", "prompt": "grounded", "user": "standard"},
        {"metadata": {"decoding": "resdec"}, "extra_body": {"top_k": 1}},
        {"Decoding": None, "decoding_method": "greedy", "guided_decoding_backend": "xgrammar"},
        {"decoding": "resdec", "chat_template_kwargs": {"grounded": True, "decoding": "utf-8"}},
        {"decoding": "resdec", "mm_processor_kwargs": {"window": 4}},
        {XARGS: {"alpha": 1, "window": 2, "method": "standard", "encoding": "standard"}},
        {XARGS: {"decoding": "standard", "alpha": 1}},
        {XARGS: {"decoding": "grounded", "window": 1, "grounded_sam_alpha": 1, "res_decay": 1}},
        {XARGS: {"decoding": "resdec", "steering_alpha": 1, "window_size": 9, "mode": "grounded"}},
        {XARGS: {"decoding": "resdec", "resdec_alpha": 1, "alpha": 2}},
        {"decoding": {"alpha": 1}, XARGS: {"alpha": 2}},
        {"params": {"alpha": 1}, XARGS: {"grounded_threshold": 1}},
        {"decoding": "resdec", "params": {"seed": 1, "decoding": "utf-8"}},
        {"decoding": "resdec", "steering_params": {"alpha": 1}, XARGS: {"grounded_threshold": 1}},
        {XARGS: {"decoding": "grounded", "grounded_sam": True, "params": {"alpha": 1}}},
        {XARGS: {"their_config": {"decoding": "standard"}, 7: 1}},
    ],
)
def test_what_is_someone_elses_passes_and_again_once_the_choice_is_written_out(body):
    check(body)
    theirs = body.get(XARGS, {})
    flat = flatten(body.get("decoding"), theirs)[1] or flatten("resdec", theirs)[1]
    check({XARGS: flat})
    assert flat.items() >= theirs.items()

"""The real engine in its other modes, on a tiny model."""

import json

from tests.support import tiny
from tests.support.server import ROOT


def test_exact_when_chunked_preempted_and_speculating(vllm_serve, model):
    speculation = {"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_min": 1}
    with vllm_serve(
        *("--max-model-len", 128, "--num-gpu-blocks-override", 12),
        *("--max-num-batched-tokens", 19, "--speculative-config", json.dumps(speculation)),
    ) as server:
        tiny.assert_exact(server, model, tiny.mixed_requests([41, 60, 30, 1, 22, 45], 40))
        assert server.metric("vllm:num_preemptions_total") > 0
        accepted = server.metric("vllm:spec_decode_num_accepted_tokens_total")
        assert 0 < accepted < server.metric("vllm:spec_decode_num_draft_tokens_total")
        assert "512, linear head" in server.log


def test_exact_with_the_head_split_over_two_ranks(vllm_serve, model):
    with vllm_serve("--tensor-parallel-size", 2, OMP_NUM_THREADS="1") as server:
        tiny.assert_exact(server, model, tiny.mixed_requests([20, 33, 5, 3, 12, 9], 12))
        assert server.log.count("sharded linear head") == 1


def test_exact_with_a_head_that_is_not_linear(vllm_serve, model):
    override = json.dumps({"Gemma2ForCausalLM": "tests.support.bent_model:BentGemma"})
    with vllm_serve("--model-class-overrides", override, PYTHONPATH=str(ROOT)) as server:
        tiny.assert_exact(server, model, tiny.mixed_requests([20, 33, 5, 3, 12, 9], 12), tiny.bend)
        assert "opaque" in server.log


def test_a_server_told_not_to_load_the_plugin_refuses_it(vllm_serve):
    with vllm_serve(VLLM_PLUGINS="resdec_cpu") as server:
        body = {"prompt": [5, 6, 7], "max_tokens": 2}
        for fields in (
            {"decoding": "resdec", "stream": True},
            {"vllm_xargs": {"decoding": "resdec"}},
        ):
            response = server.post(tiny.COMPLETIONS, body | fields)
            assert response.status_code == 400
            assert "VLLM_PLUGINS" in response.json()["error"]["message"]
        assert server.ask(tiny.COMPLETIONS, body)["usage"]["completion_tokens"] > 0
        assert "ResDec is not available" in server.log

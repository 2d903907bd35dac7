"""Servers that cannot be exact still start and answer, and refuse ResDec with the reason."""

import json
from types import SimpleNamespace

import pytest

from tests.support import checkpoints
from tests.support.routes import ROUTES, TOKEN_ROUTE, expected, request_for, text_from
from tests.support.server import CLIENT
from tests.support.tiny import CHAT, COMPLETIONS, DRAFTS, SPAWNED, serving

FLAT = {"vllm_xargs": {"decoding": "resdec"}}
ALL_AT_ONCE = "-tp", 2, "--enable-batch-sharded-sampling", "--kv-sharing-fast-prefill"


@pytest.mark.parametrize(
    ("flags", "environment", "reason"),
    [
        ((), SPAWNED | {"VLLM_PLUGINS": "resdec_cpu"}, "VLLM_PLUGINS"),
        (ALL_AT_ONCE, {}, "--enable-batch-sharded-sampling"),
    ],
    ids=["half-loaded", "sharded sampling and fast prefill"],
)
def test_only_requests_that_opt_in_are_refused(flags, environment, reason, tmp_path):
    with serving(
        checkpoints.llama, tmp_path, *flags, "--enable-scale-out", **environment
    ) as server:
        for route in ROUTES:
            for fields in {"decoding": "resdec", "stream": not route.endswith("/batch")}, FLAT:
                response = server.post(route, request_for(route, **fields))
                assert response.status_code == 400
                assert reason in response.json()["error"]["message"]
        tokens = {"token_ids": [9], "sampling_params": {"extra_args": FLAT["vllm_xargs"]}}
        assert server.post(TOKEN_ROUTE, tokens | {"stream": True}).status_code == 400
        assert text_from(server, CHAT) == expected(server.model, None)
        rejected = {"method": "resdec", "reason": "unavailable"}
        assert server.metric("resdec_requests_rejected_total", **rejected) == 2 * len(ROUTES) + 1
        assert (
            server.metric("resdec_method_available") == server.metric("resdec_requests_total") == 1
        )
        methods = CLIENT.get(server.url + "/v1/decoding").json()["methods"]
        assert [each["available"] for each in methods.values()] == [False, False, True]
        assert reason in methods["resdec"]["reason"]
        assert server.log.count("ResDec is not available") == 1
        assert ("Batch-sharded sampling enabled" in server.log) is ("-tp" in flags)


@pytest.mark.parametrize(
    ("model_type", "replay", "rate", "reason"),
    [
        ("deepseek_v41", True, None, "--no-swa-bounded-replay"),
        ("deepseek_v41", False, None, None),
        ("qwen3_vl", True, 0.5, "--video-pruning-rate"),
        ("qwen3_vl", True, None, None),
        ("qwen2_5_vl", True, 0.5, None),
    ],
)
def test_grounded_is_refused_where_it_would_misread_image_positions(
    model_type, replay, rate, reason
):
    """DeepSeek-V4.1 cannot run on a CPU, so this has vLLM's settings and no model."""
    from vllm.config import CacheConfig, MultiModalConfig

    from resdec_vllm.engine.refusals import why_not_with_model
    from resdec_vllm.methods.grounded import Grounded

    model = SimpleNamespace(
        is_encoder_decoder=False,
        skip_tokenizer_init=False,
        hf_config=SimpleNamespace(model_type=model_type),
        multimodal_config=MultiModalConfig(video_pruning_rate=rate),
    )
    cache = CacheConfig(swa_bounded_replay=replay)
    why = why_not_with_model(Grounded, SimpleNamespace(model_config=model, cache_config=cache))
    assert reason in why if reason else why is None


@pytest.mark.parametrize(
    ("fast_prefill", "adapted", "reason"),
    [
        (True, "down_proj", "--kv-sharing-fast-prefill"),
        (False, "lm_head", "LoRA on lm_head"),
        (False, "down_proj", None),
    ],
)
def test_each_mode_is_refused_by_itself(fast_prefill, adapted, reason, monkeypatch):
    from vllm import platforms
    from vllm.config import CacheConfig, LoRAConfig, ParallelConfig

    from resdec_vllm.engine.refusals import why_unavailable

    config = SimpleNamespace(
        model_config=SimpleNamespace(runner_type="generate", is_diffusion=False),
        parallel_config=ParallelConfig,
        cache_config=CacheConfig(kv_sharing_fast_prefill=fast_prefill),
        speculative_config=None,
        lora_config=LoRAConfig(target_modules=[adapted]),
    )
    monkeypatch.setattr(platforms.current_platform, "is_cuda_alike", lambda: True)
    why = why_unavailable(config)
    assert reason in why if reason else why is None


def test_a_default_that_no_request_could_have_stops_start_up(tmp_path):
    lossy = DRAFTS | {"rejection_sample_method": "synthetic", "synthetic_acceptance_length": 2}
    flags = "--speculative-config", json.dumps(lossy)
    with (
        pytest.raises(AssertionError, match=r"RESDEC_DEFAULT_DECODING.*synthetic accepts drafts"),
        serving(checkpoints.granite, tmp_path, *flags, RESDEC_DEFAULT_DECODING="resdec"),
    ):
        pass


def test_behind_the_rust_front_end_the_engine_refuses_the_flat_form(tmp_path):
    with serving(checkpoints.granite, tmp_path, VLLM_USE_RUST_FRONTEND="1") as server:
        response = server.post(COMPLETIONS, request_for(COMPLETIONS, **FLAT))
        assert response.status_code != 200
        assert text_from(server, COMPLETIONS) == expected(server.model, None)
        assert "Rust front end" in server.log

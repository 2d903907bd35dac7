"""Shared servers. Each has another kind of head, so that heads need no servers of their own.

Compiling is most of a start. `seeing` and `compact` run the fused step, and so do SmolVLM, bfloat16
and tensor parallelism.
"""

import pytest

from tests.support import checkpoints, toy_method, vision
from tests.support.server import GUARDED, ROOT
from tests.support.tiny import CRAMPED, SPECULATION, UNFUSED, serving

WIDTH = 24
NO_REPEATS = "vllm.model_executor.models.ming_v3_asr_logits_processor:NoRepeatNGramLogitsProcessor"


@pytest.fixture(scope="package")
def roomy(tmp_path_factory):
    """Room for everything, every optional route, and logprobs that show what is drawn from."""
    flags = (
        *("--max-num-seqs", 32, "--enable-prompt-tokens-details", "--enable-scale-out"),
        *("--logprobs-mode", "processed_logprobs"),
        *("--logits-processors", NO_REPEATS),
        *("--enable-auto-tool-choice", "--tool-call-parser", "granite-20b-fc"),
    )
    with serving(checkpoints.gemma, tmp_path_factory.mktemp("roomy"), *flags, **UNFUSED) as server:
        yield server


@pytest.fixture(scope="package")
def cramped(tmp_path_factory):
    flags = (*CRAMPED, "--enable-prompt-tokens-details", "--enable-logging-iteration-details")
    with serving(
        checkpoints.granite, tmp_path_factory.mktemp("cramped"), *flags, **UNFUSED
    ) as server:
        yield server


@pytest.fixture(scope="package")
def seeing(tmp_path_factory):
    """LLaVA, grounded by default and guarded. Its tests are in the group "grounded"."""
    flags = *CRAMPED, *SPECULATION, "--enable-prompt-tokens-details"
    flags += "--logprobs-mode", "processed_logprobs", "--enable-scale-out", "--enable-log-requests"
    environment = GUARDED | {"RESDEC_DEFAULT_DECODING": "grounded", "VLLM_SERVER_DEV_MODE": "1"}
    with serving(vision.llava, tmp_path_factory.mktemp("seeing"), *flags, **environment) as server:
        yield server


@pytest.fixture(scope="package")
def speculating(tmp_path_factory):
    flags = (*CRAMPED, *SPECULATION, "--logprobs-mode", "processed_logprobs")
    with serving(
        checkpoints.phi, tmp_path_factory.mktemp("speculating"), *flags, **UNFUSED
    ) as server:
        yield server


@pytest.fixture(scope="package")
def compact(tmp_path_factory):
    """`--history logits`, and a third method. Its tests are in the group "compact"."""
    flags = "--history", "logits", "--history-width", WIDTH, *CRAMPED, *SPECULATION
    folder = tmp_path_factory.mktemp("compact")
    paths = f"{ROOT}:{toy_method.as_a_plugin(folder)}"
    with serving(checkpoints.phi, folder, *flags, program="resdec", PYTHONPATH=paths) as server:
        yield server

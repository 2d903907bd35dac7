"""Shared servers. Each has another kind of head, so that heads need no servers of their own."""

import pytest

from tests.support import checkpoints
from tests.support.tiny import CRAMPED, SPECULATION, serving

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
    with serving(checkpoints.gemma, tmp_path_factory.mktemp("roomy"), *flags) as server:
        yield server


@pytest.fixture(scope="package")
def cramped(tmp_path_factory):
    flags = (*CRAMPED, "--enable-prompt-tokens-details", "--enable-logging-iteration-details")
    with serving(checkpoints.granite, tmp_path_factory.mktemp("cramped"), *flags) as server:
        yield server


@pytest.fixture(scope="package")
def speculating(tmp_path_factory):
    flags = (*CRAMPED, *SPECULATION, "--logprobs-mode", "processed_logprobs")
    with serving(checkpoints.phi, tmp_path_factory.mktemp("speculating"), *flags) as server:
        yield server

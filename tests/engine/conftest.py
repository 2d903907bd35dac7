import pytest

from tests.support import tiny
from tests.support.server import running


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gemma")
    return folder, tiny.save_gemma(folder)


@pytest.fixture
def model(checkpoint):
    return checkpoint[1]


@pytest.fixture
def vllm_serve(checkpoint, tmp_path):
    """Plain `vllm serve`: the plugin arrives through its entry points alone."""

    def start(*flags, **environment):
        arguments = [
            checkpoint[0],
            *("--host", "127.0.0.1", "--skip-tokenizer-init", "--dtype", "float32"),
            *("--enforce-eager", "--block-size", 32, "--max-num-seqs", 4),
            *("--kv-cache-memory-bytes", 10_000_000, *flags),
        ]
        return running("vllm", arguments, tmp_path, RESDEC_CPU="1", **environment)

    return start

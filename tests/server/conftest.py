import pytest

from tests.support.server import running
from tests.support.smolvlm import MODEL, Oracle


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """`resdec serve` with its defaults, and flags that only add to what it reports."""
    flags = ["--enable-prompt-tokens-details", "--logprobs-mode", "processed_logprobs"]
    with running("resdec", [MODEL, *flags], tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="package")
def oracle():
    return Oracle()

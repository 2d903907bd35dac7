import os

import pytest
from hypothesis import settings

# Two tests run at once. Threads that spin while they wait would slow both several times over.
os.environ["OMP_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("tests.support")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share servers on one worker. One with a `tmp_path` starts its own."""
    for item in items:
        folder = item.path.parent.name
        shares = folder in ("engine", "server") and "tmp_path" not in item.fixturenames
        if shares and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(folder))

from contextlib import closing

import pytest
from tests.runner.harness import Bench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    """Shared, so that each test also shows that those before it did the runner no harm."""
    with closing(Bench(tmp_path_factory.mktemp("runner"))) as bench:
        yield bench


@pytest.fixture
def fresh(tmp_path):
    with closing(Bench(tmp_path)) as bench:
        yield bench

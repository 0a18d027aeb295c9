from types import SimpleNamespace

import pytest

from tidewheel.authoring import runtime
from tidewheel.errors import Unavailable


@pytest.fixture
def throttled(monkeypatch):
    """Lends a vault that refuses each call so many times, on a clock where each pause takes a second."""
    pauses = []
    monkeypatch.setattr(runtime, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: len(pauses)))

    def lend(times):
        def call(*_):
            if len(pauses) % (times + 1) < times:
                raise Unavailable("ssm is not keeping up: Rate exceeded")
            pauses.append(0)
            return "value"

        return runtime.lent(SimpleNamespace(get=call, set=call))

    return lend


def test_a_task_waits_while_parameter_store_throttles(throttled):
    with throttled(20):
        runtime.write("variable", "name", "value")
        assert runtime.read("variable", "name") == "value"


def test_but_not_for_ever(throttled):
    with throttled(100), pytest.raises(Unavailable, match="Rate exceeded"):
        runtime.read("variable", "name")

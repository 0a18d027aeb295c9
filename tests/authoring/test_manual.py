"""The examples in docs/authoring.md that tests/docs does not run."""

import re
import subprocess
import sys
from pathlib import Path

from tidewheel.model.graph import Container
from tidewheel.testing import DagBag

PAGE = (Path(__file__).parents[2] / "docs" / "authoring.md").read_text()
ORDERS, MODEL, CONFTEST, TESTS = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def test_a_users_own_tests_pass(write):
    write({"dags/orders.py": ORDERS, "conftest.py": CONFTEST, "test_dags.py": TESTS})
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "2 passed" in done.stdout, done.stdout


def test_the_settings_choose_containers(write):
    [settings] = re.findall(r"^```ini\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    plain = MODEL.replace(', queue="fargate", executor_config=size', "")
    files = {f"{name}.py": plain.replace('"model"', repr(name)) for name in ("etl_a", "nightly_export", "other")}
    graphs = DagBag(write(files | {"model.py": MODEL, "airflow.cfg": settings})).graphs
    assert {name: graph.nodes[0].container for name, graph in graphs.items()} == {
        "model": Container(4096, 16384),
        "etl_a": Container(4096, 16384),
        "nightly_export": Container(2048, 8192),
        "other": None,
    }

"""`emulate`, `deploy` and `destroy`, as their users meet them."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
from tests.stack.harness import LAKE, Stack

from tidewheel.infra.emulator import Emulator

NOWHERE = Emulator("http://127.0.0.1:9")
DAG = "from airflow import DAG\ndag = DAG({!r}, schedule=None)"


def refusal(*arguments, **variables):
    command = [Path(sys.executable).with_name("tidewheel"), *arguments]
    environment = NOWHERE.environment() | variables
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.parametrize("command", [["emulate"], ["deploy", "--yes"]])
def test_a_missing_node_is_said_plainly(command, tmp_path):
    assert "Install Node.js" in refusal(*command, PATH=str(tmp_path))


@pytest.mark.stack
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["deploy"], "Pass --yes"),
        (["deploy", "--yes", "-c", "memory"], "NAME=VALUE"),
        (["deploy", "--yes", "-c", "memory_mb=1"], ">= 512"),
        (["deploy", "--yes", "--stack", "my_stack"], "cannot name a stack"),
        (["emulate", "--endpoint", "localhost"], "takes a URL"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(arguments, message):
    assert message in refusal(*arguments)


@pytest.mark.stack
def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("emulate", "--port", str(taken.getsockname()[1]))


@pytest.mark.stack
def test_a_second_stack_on_an_existing_bucket_comes_and_goes_and_leaves_its_data(stack, unique):
    name = f"Second-{unique}"
    options = ["-c", "platform=linked", "-c", f"dags_bucket={LAKE}", "-c", f"dags_prefix=code-{unique}"]
    outputs = stack.cli("deploy", "--yes", *options, stack=name)["outputs"]
    assert {key for key, _ in outputs.items() & stack.outputs.items()} == {"VariablesPrefix", "ConnectionsPrefix"}
    second = Stack(stack.emulator, name)
    second.upload({f"code-{unique}/{name}.py": DAG.format("inside"), f"code-{unique}-old/a.py": DAG.format("outside")})
    second.registered("inside")
    assert [dag.dag_id for dag in second.service.dags.all()] == ["inside"]

    kept = stack.cli("destroy", "--yes", stack=name)["kept"]
    assert stack.clients["dynamodb"].describe_table(TableName=kept.pop("Table"))["Table"]["TableStatus"] == "ACTIVE"
    assert len(kept) == 3 and {*kept.values()} <= {
        found["Name"] for found in stack.clients["s3"].list_buckets()["Buckets"]
    }
    assert "no stack named" in refusal("destroy", "--yes", "--stack", name, **stack.emulator.variables)
    stack.tick()

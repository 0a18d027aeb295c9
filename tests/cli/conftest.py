"""One `tidewheel dev` for all these tests, and the command line called in this process, which spares its start-up."""

import io
import json
import signal
import sys
import textwrap
from typing import NamedTuple

import pytest
from tests.local.conftest import Project

from tidewheel.cli.app import run


class Said(NamedTuple):
    out: str
    err: str


class Cli:
    def __init__(self, capsys, monkeypatch):
        self._capsys, self._monkeypatch = capsys, monkeypatch

    def __call__(self, *arguments, status=0, stdin=""):
        self._monkeypatch.setattr(sys, "argv", ["tidewheel", *map(str, arguments)])
        self._monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as ending:
            run()
        said = Said(*self._capsys.readouterr())
        assert ending.value.code == status, said
        return said

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status).out)

    def states(self, dag_id, run_id):
        return {task["task_id"]: task["state"] for task in self.json("tasks", "list", dag_id, run_id)}


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """With a home of its own, on which nothing is running."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TIDEWHEEL_STACK", raising=False)
    monkeypatch.setenv("TIDEWHEEL_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Cli(capsys, monkeypatch)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dev"))
    (project.path / "dags").mkdir()
    project.dev()
    yield project
    project.stop(signal.SIGKILL)


@pytest.fixture
def serve(server, cli, monkeypatch):
    """Points `cli` at the running server. Call it with a DAG id and that DAG's file, and it waits for the load."""
    monkeypatch.setenv("TIDEWHEEL_HOME", str(server.path / ".tidewheel"))

    def put(dag_id, text):
        loads = server.said.count("Loaded")
        server.write({f"dags/{dag_id}.py": textwrap.dedent(text)})
        server.until(lambda: server.said.count("Loaded") > loads)
        server.until(lambda: dag_id in [dag["dag_id"] for dag in cli.json("dags", "list")])

    return put

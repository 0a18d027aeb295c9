import subprocess
import sys

import pytest
import typer

from tidewheel.cli.app import app

SERVERS = {"dev", "ui"}


def leaves(command, name=""):
    if not hasattr(command, "commands"):
        yield name.strip(), command
    for word, each in getattr(command, "commands", {}).items():
        yield from leaves(each, f"{name} {word}")


def test_every_command_that_ends_takes_json():
    found = leaves(typer.main.get_command(app))
    assert {name for name, command in found if not any("--json" in each.opts for each in command.params)} <= SERVERS


@pytest.mark.parametrize("words", [["--help"], ["clear", "--help"], ["dags", "--help"]])
def test_help_imports_nothing_heavy(words):
    command = [sys.executable, "-X", "importtime", "-m", "tidewheel", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"rich", "msgspec", "botocore", "tidewheel.engine", "tidewheel.authoring"}


def test_the_shell_completes_commands_dags_runs_and_tasks(cli, serve, monkeypatch):
    serve("tabbed", "with DAG('tabbed'): EmptyOperator(task_id='only')")
    cli("trigger", "tabbed", "-r", "first")
    monkeypatch.setenv("_TIDEWHEEL_COMPLETE", "complete_bash")
    for line, wanted in {
        "roll": "rollback",
        "logs tab": "tabbed",
        "logs tabbed f": "first",
        "why tabbed x o": "only",
    }.items():
        monkeypatch.setenv("COMP_WORDS", f"tidewheel {line}")
        monkeypatch.setenv("COMP_CWORD", str(len(line.split())))
        assert cli().out.split() == [wanted]


def test_a_new_project_runs_and_init_overwrites_nothing(cli, tmp_path):
    assert "dags/hello.py" in cli.json("init", "new")["created"]
    assert [dag["dag_id"] for dag in cli.json("check", "new/dags")["dags"]] == ["hello", "orders"]
    assert cli.json("run", "new/dags/hello.py")["state"] == "success"
    (tmp_path / "new/dags/hello.py").write_text("mine")
    assert cli.json("init", "new")["created"] == []
    assert (tmp_path / "new/dags/hello.py").read_text() == "mine"

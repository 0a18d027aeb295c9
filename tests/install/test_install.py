"""Tidewheel as its users get it: installed outside the checkout, on a machine with no Node."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv

ROOT = Path(__file__).parents[2]
DAG = """
import shutil
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
from airflow.providers.http.hooks.http import HttpHook

with DAG("installed", schedule=None):
    def look():
        import tidewheel
        return [tidewheel.__file__, shutil.which("node"), HttpHook.conn_type]
    PythonOperator(task_id="look", python_callable=look) >> BashOperator(task_id="say", bash_command="echo {{ ds }}")
"""


def call(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, less what git ignores, as the one commit of a new repository."""
    copy = tmp_path_factory.mktemp("repository")
    for name in call("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if name and os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Everything"]):
        call("git", *command, cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_run_and_check_work_once_installed(repository, tmp_path, source):
    venv, wanted = tmp_path / "venv", f"git+{repository.as_uri()}"
    if source == "wheel":
        # The wheel is built from the source distribution, so both must be whole.
        call(uv.find_uv_bin(), "build", "--python", sys.executable, "--out-dir", tmp_path, repository)
        (wanted,) = tmp_path.glob("*.whl")
    call(uv.find_uv_bin(), "venv", "--python", sys.executable, venv)
    call(uv.find_uv_bin(), "pip", "install", "--python", venv, wanted)
    assert not {"airflow", "functions", "infra", "state"} & {path.name for path in venv.glob("lib/*/site-packages/*")}

    (venv / "bin/bash").symlink_to(shutil.which("bash"))
    (tmp_path / "installed.py").write_text(DAG)
    bare = {"env": {"PATH": str(venv / "bin"), "HOME": str(tmp_path)}, "cwd": tmp_path}
    run = json.loads(call("tidewheel", "run", "installed.py", "--date", "2025-03-01", "--json", **bare))
    (package, node, hook), date = (task["return_value"] for task in run["tasks"])
    assert (Path(package).is_relative_to(venv), node, hook, date) == (True, None, "http", "2025-03-01")
    assert "installed.py: runs as is" in call("tidewheel", "check", "installed.py", **bare)

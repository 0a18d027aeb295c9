"""Asking a real Airflow, installed in a virtual environment of its own, what it does with DAG files."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

DATE = "2024-06-15T00:00:00+00:00"
NO_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_MAX_ATTEMPTS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def require_no_network():
    if any(name.startswith(("en", "eth", "wl")) for _, name in socket.if_nameindex()):
        raise SystemExit("This runs other people's code. Cut the network off first, with `unshare -n`.")


def run_script(venv, script, *arguments, **settings):
    """One of this folder's, in an Airflow with a new database."""
    with tempfile.TemporaryDirectory() as home:
        environment = {
            "PATH": f"{venv}/bin:{os.environ['PATH']}",
            "HOME": home,
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
            **NO_AWS,
            **settings,
        }
        python, log = [venv / "bin/python", "-P"], Path(home, "log")
        for command in (["-m", "airflow", "db", "migrate"], [Path(__file__).with_name(script), *arguments]):
            with log.open("w") as stream:
                if subprocess.call([*python, *command], env=environment, cwd=home, stdout=stream, stderr=stream):
                    raise SystemExit(f"Airflow failed:\n{log.read_text()[-3000:]}")


def record(venv, folder, files, *, date=DATE, seconds=60, **settings):
    """What `recorder.py` says of each DAG in the files."""
    settings = {"AIRFLOW__CORE__DAGS_FOLDER": str(folder), "LOGICAL_DATE": date, **settings}
    with tempfile.NamedTemporaryFile("r") as output:
        run_script(venv, "recorder.py", output.name, *files, SECONDS_PER_RUN=str(seconds), **settings)
        return [json.loads(line) for line in output]


def states_of(tasks):
    """From (task id, map index, state), in the recorder's form."""
    return {task_id + (f"[{index}]" if index >= 0 else ""): state for task_id, index, state in tasks}


def differences(theirs, ours):
    return {
        name: (theirs.get(name), ours.get(name)) for name in sorted(theirs | ours) if theirs.get(name) != ours.get(name)
    }

"""Asking a real Airflow, installed in a virtual environment of its own, what it does with DAG files."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

DATE = "2024-06-15T00:00:00+00:00"


def record(venv, folder, files, *, date=DATE, seconds=60, **settings):
    """What `recorder.py` says of each DAG in the files."""
    with tempfile.TemporaryDirectory() as home:
        environment = {
            "PATH": f"{venv}/bin:{os.environ['PATH']}",
            "HOME": home,
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__DAGS_FOLDER": str(folder),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LOGICAL_DATE": date,
            "SECONDS_PER_RUN": str(seconds),
            **settings,
        }
        output, log = Path(home, "recorded.jsonl"), Path(home, "log")
        recorder = [venv / "bin/python", "-P", Path(__file__).with_name("recorder.py"), output, *files]
        for command in ([venv / "bin/airflow", "db", "migrate"], recorder):
            with log.open("w") as stream:
                if subprocess.call(command, env=environment, cwd=home, stdout=stream, stderr=stream):
                    raise SystemExit(f"Airflow failed:\n{log.read_text()[-3000:]}")
        return [json.loads(line) for line in output.read_text().splitlines()]


def states_of(tasks):
    """From (task id, map index, state), in the recorder's form."""
    return {task_id + (f"[{index}]" if index >= 0 else ""): state for task_id, index, state in tasks}


def differences(theirs, ours):
    return {
        name: (theirs.get(name), ours.get(name)) for name in sorted(theirs | ours) if theirs.get(name) != ours.get(name)
    }

"""Loads and runs the example DAGs of an installed Airflow, there and on Tidewheel, and lists what differs.

Some examples call public services, so cut the network off:

unshare -rn sh -c 'ip link set lo up; python -m tests.airflow.compare_examples VENV'
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from tests.airflow import real

SECONDS = 90


def examples(venv):
    """Each folder of examples, and where our copy of it goes."""
    [package] = venv.absolute().glob("lib/*/site-packages/airflow")
    folders = {package / "example_dags": ".", package / "providers/standard/example_dags": "standard"}
    return {source: target for source, target in folders.items() if source.is_dir()}


def tidewheel(version, *arguments):
    environment = os.environ | {
        "AIRFLOW__TIDEWHEEL__AIRFLOW_VERSION": str(version),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [sys.executable, "-m", "tidewheel", *map(str, arguments), "--json"]
    try:
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=SECONDS)
    except subprocess.TimeoutExpired:
        return None
    return json.loads(done.stdout or "null")


def shape_fault(theirs, checked):
    ours = next((dag for dag in checked["dags"] if dag["dag_id"] == theirs["dag_id"]), None)
    if ours is None:
        messages = [
            error["message"] for error in checked["errors"] if theirs["file"] in (error["file"] + error["message"])
        ]
        return next((text for text in messages if theirs["dag_id"] in text), messages[0] if messages else "not found")
    if (sorted(ours["tasks"]), sorted(ours["edges"])) != (theirs["tasks"], theirs["edges"]):
        edges = {*map(tuple, ours["edges"])} ^ {*map(tuple, theirs["edges"])}
        return f"tasks {set(ours['tasks']) ^ set(theirs['tasks'])}, edges {edges}"
    return None


def run_fault(theirs, folder, version):
    file = folder / theirs["file"]
    path = folder if "TriggerDagRun" in file.read_text() else file
    ours = tidewheel(version, "run", path, theirs["dag_id"], "--date", theirs["date"], "--skip-waits")
    if ours is None:
        return "the run did not end"
    states = real.states_of((task["task_id"], task["map_index"], task["state"]) for task in ours["tasks"])
    found = real.differences(theirs["states"] | {"run": theirs["state"]}, states | {"run": ours["state"]})
    errors = [task["error"] for task in ours["tasks"] if task["error"] and task["task_id"] in found]
    return found and f"{found} {errors}"


def record(venv, empty):
    # Some examples start at the current time or the current day.
    date = datetime.now(UTC).replace(microsecond=0).isoformat()
    files = {
        str(file): str(target / file.relative_to(source))
        for source, target in examples(venv).items()
        for file in sorted(source.rglob("*.py"))
    }
    rows = real.record(venv, empty, files, date=date, seconds=SECONDS, AIRFLOW__CORE__LOAD_EXAMPLES="True")
    return [row | {"file": files[row["file"]], "date": date} for row in rows if "dag_id" in row]


def tell(verdict, dag, reason):
    print(f"{verdict} {dag['file']}: {dag['dag_id']}: {reason}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="a virtual environment with Airflow")
    parser.add_argument("--keep", type=Path, help="a file to keep Airflow's answers in, and reuse them from")
    parser.add_argument("--only", default="", help="part of a DAG id")
    parser.add_argument("--load-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "examples")
        for source, target in examples(options.venv).items():
            shutil.copytree(source, folder / target)
        kept = options.keep or Path(scratch, "kept.json")
        if not kept.exists():
            kept.write_text(json.dumps(record(options.venv.absolute(), tempfile.mkdtemp(dir=scratch))))
        dags = [dag for dag in json.loads(kept.read_text()) if options.only in dag["dag_id"]]
        version = int(dags[0]["airflow"][0])
        checked = tidewheel(version, "check", folder)
        loaded, compared = [], []
        for dag in dags:
            if fault := shape_fault(dag, checked):
                tell("NOT LOADED", dag, fault)
                continue
            loaded.append(dag)
            if dag["state"] is None or "random.choice(" in (folder / dag["file"]).read_text():
                tell("NOT RUN", dag, dag.get("why", "it branches at random"))
            elif not options.load_only:
                compared.append(dag)
        print(f"{len(loaded)} of {len(dags)} DAGs load with the same tasks and edges.", flush=True)
        with ThreadPoolExecutor(3) as pool:
            faults = list(pool.map(lambda dag: run_fault(dag, folder, version), compared))
    for dag, fault in zip(compared, faults, strict=True):
        if fault:
            tell("DIFFERS", dag, fault)
    print(f"{sum(not fault for fault in faults)} of the {len(compared)} that were run on both end in the same states.")


if __name__ == "__main__":
    main()

"""Runs random DAGs on a real Airflow and on Tidewheel, and lists where the end states differ.

python -m tests.airflow.compare_graphs VENV --version 2 --count 300 [--save FILE]
"""

import argparse
import contextlib
import io
import json
import shutil
import tempfile
from pathlib import Path

from tests.airflow import random_dags, real

from tidewheel.testing import Sandbox

DAG_FILE = """
import json, pathlib, sys
sys.path.append(str(pathlib.Path(__file__).parent))
from random_dags import build  # for airflow
dag = build(*json.loads(pathlib.Path(__file__).with_suffix(".json").read_text()))
"""


def record(venv, version, seeds):
    drawn = {f"seed_{seed}": random_dags.draw(seed, version) for seed in seeds}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(random_dags.__file__, folder)
        for name, tasks in drawn.items():
            (folder / f"{name}.json").write_text(json.dumps([name, version, tasks]))
            (folder / f"{name}.py").write_text(DAG_FILE)
        found = real.record(venv, folder, [folder / f"{name}.py" for name in drawn], ONE_AT_A_TIME="1")
    kept = ("airflow", "dag_id", "state", "states")
    return [{key: row[key] for key in kept} | {"tasks": drawn[row["dag_id"]]} for row in found if row.get("state")]


def disagreement(case):
    """(Airflow's, ours) for the run, and for each task, where they differ."""
    with Sandbox() as sandbox, contextlib.redirect_stdout(io.StringIO()):
        dag = random_dags.build(case["dag_id"], int(case["airflow"][0]), case["tasks"])
        run = sandbox.run(dag, logical_date=real.DATE)
    ours = real.states_of((task.task_id, task.map_index, task.state.value) for task in run.tasks)
    return real.differences(case["states"] | {"run": case["state"]}, ours | {"run": run.state.value})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="a virtual environment with Airflow, or a file that --save wrote")
    parser.add_argument("--version", type=int, choices=(2, 3), default=2)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--save", type=Path, help="keep Airflow's answers here")
    options = parser.parse_args()
    if options.venv.is_file():
        cases = [json.loads(line) for line in options.venv.read_text().splitlines()]
    else:
        cases = record(options.venv.absolute(), options.version, range(options.first, options.first + options.count))
        print(f"Airflow finished {len(cases)} of {options.count} DAGs.")
    if options.save:
        options.save.write_text("".join(json.dumps(case, separators=(",", ":")) + "\n" for case in cases))
    wrong = {case["dag_id"]: found for case in cases if (found := disagreement(case))}
    for name, found in wrong.items():
        print(name, found)
    print(f"{len(cases) - len(wrong)} of {len(cases)} DAGs agree in every state.")
    raise SystemExit(bool(wrong))


if __name__ == "__main__":
    main()

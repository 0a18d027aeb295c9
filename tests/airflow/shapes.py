"""Run by real Airflow's Python: `shapes.py PROJECTS OUTPUT` writes the tasks and edges that each file gives."""

import json
import os
import sys
from contextlib import suppress
from importlib import import_module

import airflow
from airflow.models import DagBag

SLOW_TO_IMPORT = ("pandas", "airflow.providers.amazon.aws.hooks.s3", "airflow.operators.python", "airflow.decorators")


def shapes(root, file, environment):
    os.environ.update(environment, AIRFLOW_HOME=root)
    os.chdir(root)
    sys.path += [os.path.join(root, name) for name in ("dags", "config", "plugins", "")]
    bag = DagBag(os.path.join(root, file), **({"include_examples": False} if airflow.__version__ < "3" else {}))
    dags = {
        dag.dag_id: {
            "tasks": sorted(dag.task_ids),
            "edges": sorted([task.task_id, down] for task in dag.tasks for down in task.downstream_task_ids),
        }
        for dag in bag.dags.values()
    }
    return {"root": root, "file": file, "dags": dags, "errors": list(bag.import_errors.values())}


def main(projects, output):
    for name in SLOW_TO_IMPORT:
        with suppress(ImportError):
            import_module(name)
    with open(projects) as listing:
        projects = json.load(listing)
    for project in projects:
        for file in project["files"]:
            # As on Airflow, no file sees what another has imported.
            if os.fork() == 0:
                try:
                    with open(output, "a") as lines:
                        print(json.dumps(shapes(project["root"], file, project["environment"])), file=lines)
                finally:
                    os._exit(0)
            os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])

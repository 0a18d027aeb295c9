"""Run by real Airflow's Python: `recorder.py OUTPUT FILE...` writes what each DAG is, and how one run of it ends."""

import json
import os
import signal
import sys
import threading
import time
from datetime import UTC, datetime

import airflow
from airflow.models import DagBag, DagRun, TaskInstance
from airflow.utils.session import create_session

DATE = datetime.fromisoformat(os.environ["LOGICAL_DATE"]).astimezone(UTC)
SECONDS = int(os.environ["SECONDS_PER_RUN"])


class TooLong(BaseException):
    pass


def give_up(*_):
    raise TooLong


def instances(dag_id, session):
    found = session.query(TaskInstance).filter(TaskInstance.dag_id == dag_id)
    return sorted(found, key=lambda ti: (ti.task_id, ti.map_index))


def one_at_a_time(update_state):
    """Some rules give another state when tasks end in another order, so fix one: the first ready task, by its id."""

    def settled(run, session, **options):
        before = None
        while before != (now := [(ti.task_id, ti.map_index, ti.state) for ti in instances(run.dag_id, session)]):
            before = now
            ready, callback = update_state(run, session=session, **options)
            session.flush()
        return sorted(ready, key=lambda ti: (ti.task_id, ti.map_index))[:1], callback

    return settled


def ending(dag):
    ended = threading.Event()

    def insist():
        # Airflow uses the alarm itself, and a task that is running takes the exception for its own failure.
        pause = SECONDS
        while not ended.wait(pause):
            os.kill(os.getpid(), signal.SIGUSR1)
            pause = 1

    signal.signal(signal.SIGUSR1, give_up)
    threading.Thread(target=insist, daemon=True).start()
    began = time.monotonic()
    try:
        run = dag.test(**{"execution_date" if airflow.__version__ < "3" else "logical_date": DATE})
    except (TooLong, Exception) as error:
        return {"state": None, "why": f"{type(error).__name__}: {error}"[:200]}
    finally:
        ended.set()
    if time.monotonic() - began > SECONDS:
        return {"state": None, "why": "TooLong"}
    with create_session() as session:
        found = [ti for ti in instances(dag.dag_id, session) if ti.state != "removed"]
        states = {ti.task_id + (f"[{ti.map_index}]" if ti.map_index >= 0 else ""): ti.state for ti in found}
    return {"state": run.state, "states": states}


def main(output, *files):
    if os.environ.get("ONE_AT_A_TIME"):
        DagRun.update_state = one_at_a_time(DagRun.update_state)
    with open(output, "a") as lines:
        for file in files:
            bag = DagBag(file, **({"include_examples": False} if airflow.__version__ < "3" else {}))
            for error in bag.import_errors.values():
                print(json.dumps({"file": file, "error": error}), file=lines, flush=True)
            for dag in bag.dags.values():
                edges = sorted([task.task_id, down] for task in dag.tasks for down in task.downstream_task_ids)
                shape = {"file": file, "dag_id": dag.dag_id, "tasks": sorted(dag.task_ids), "edges": edges}
                print(json.dumps({"airflow": airflow.__version__} | shape | ending(dag)), file=lines, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

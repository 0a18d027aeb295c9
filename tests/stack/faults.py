"""Real faults on the emulated stack. It takes about six minutes, and Linux: `pytest -s tests/stack/faults.py`."""

import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

from tidewheel.engine import keys
from tidewheel.engine.run import Run
from tidewheel.errors import Unavailable
from tidewheel.model.states import TaskState
from tidewheel.model.views import TriggerRequest

RUNS, CUT_SECONDS, NOTICE_SECONDS = 200, 30, 180
DAG = """
    import time
    from datetime import timedelta
    from tidewheel import DAG, task

    @task(retries=20, retry_delay=timedelta(0))
    def add(numbers, ti, run_id):
        with open("STARTS", "a") as starts:
            starts.write(f"{run_id} {ti.task_id} {ti.try_number}\\n")
        time.sleep(0.15)
        return sum(numbers) + STEP

    with DAG("faults_ID", schedule=None, max_active_runs=200, tags=["STEP"]):
        first = add.override(task_id="first")([])
        add.override(task_id="last")([add.override(task_id=side)([first]) for side in ("left", "right")])
"""


def expected(step):
    return {"first": step, "left": 2 * step, "right": 2 * step, "last": 5 * step}


def workers(stack):
    """The processes that our own emulator started for the worker function."""
    mark = f"AWS_LAMBDA_FUNCTION_NAME={stack.function('Worker')}".encode()
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            ours = f"\nPPid:\t{stack.emulator.process.pid}\n" in status.read_text()
            if ours and mark in status.with_name("environ").read_bytes().split(b"\0"):
                found.append(int(status.parent.name))
    return sorted(found)


class Watcher(threading.Thread):
    """Reads every run each two seconds, and keeps the greatest age at which each claim may still have stood."""

    def __init__(self, stack, dag_id):
        super().__init__(daemon=True)
        self.world, self.dag_id = stack.service.world, dag_id
        self.open, self.ages, self.done = set(), {}, threading.Event()

    def run(self):
        standing = {}
        while not self.done.wait(2):
            with suppress(Unavailable):
                ids = [*self.open]
                items = self.world.ports.store.get_many([keys.run(self.dag_id, run_id) for run_id in ids])
                runs = [Run(self.world, self.dag_id, run_id, item) for run_id, item in zip(ids, items, strict=True)]
                self.ages |= {token: (self.world.now() - at) / 1000 for token, at in standing.items()}
                standing = {claim.token: claim.at for run in runs for claim in run.plan.running.values()}
                self.open -= {run.run_id for run in runs if run.state.ended}


@pytest.mark.timeout(1800)
def test_every_run_ends_correctly_and_no_try_starts_twice(stack, upload, unique, tmp_path):
    assert stack.emulator.process, "This test signals the emulator's processes, so it must start its own."
    dag_id, starts, random, began = f"faults_{unique}", tmp_path / "starts", Random(1), time.monotonic()
    watcher, steps, done = Watcher(stack, dag_id), {}, Counter()

    def publish(step):
        upload(faults=DAG.replace("STARTS", str(starts)).replace("STEP", str(step)))

    def trigger(count, step):
        for number in range(len(steps), len(steps) + count):
            stack.service.runs.trigger(TriggerRequest(dag_id, f"run{number}"))
            steps[f"run{number}"] = step
            watcher.open.add(f"run{number}")

    def harm(rounds, step):
        for _ in range(rounds):
            trigger(RUNS // 20, step)
            time.sleep(random.uniform(1, 3))
            alive = workers(stack)
            for pid in random.sample(alive, min(2, len(alive))):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                    done["workers killed"] += 1
            if len(steps) % 50 == 0:
                for queue in ("Work", "Polls", "Events"):
                    stack.clients["sqs"].purge_queue(QueueUrl=stack.outputs[f"{queue}QueueUrl"])
                done["purges of every queue"] += 1

    def is_live(step):
        return any(dag.dag_id == dag_id and str(step) in dag.tags for dag in stack.service.dags.all())

    publish(1)
    stack.until(lambda: is_live(1))
    watcher.start()
    harm(9, 1)
    # A stopped server accepts connections and answers none, and afterwards acts on the calls that were given up.
    stack.emulator.process.send_signal(signal.SIGSTOP)
    try:
        time.sleep(CUT_SECONDS)
    finally:
        stack.emulator.process.send_signal(signal.SIGCONT)
    publish(100)
    stack.until(lambda: is_live(100), seconds=400)
    done["runs open at the upload"] = len(watcher.open)
    with ThreadPoolExecutor() as pool:
        redeployed = pool.submit(stack.redeploy, memory_mb="3008")
        harm(11, 100)
        assert redeployed.result() == stack.outputs
    done["runs open after the redeploy"] = len(watcher.open)
    print(f"\n{dict(done)} after {time.monotonic() - began:.0f} s")

    stack.until(lambda: not watcher.open, seconds=900)
    watcher.done.set()
    runs, tries = stack.service.runs.of(dag_id, limit=1000), Counter(starts.read_text().splitlines())
    tasks = [task for run in runs for task in stack.service.runs.tasks(dag_id, run.run_id, details=False)]
    lost, longest = sum(task.tries - 1 for task in tasks), max(watcher.ages.values())
    print(f"{len(tries)} tries started and {lost} were lost, each noticed within {longest:.0f} s of its claim.")
    print(f"All ended after {time.monotonic() - began:.0f} s.")
    assert {run.run_id: run.state for run in runs} == dict.fromkeys(steps, "success") and len(runs) == RUNS
    assert {run.run_id: stack.results(run) for run in runs} == {name: expected(step) for name, step in steps.items()}
    assert {task.state for task in tasks} == {TaskState.SUCCESS} and set(tries.values()) == {1}
    assert lost and all(done.values()) and longest <= NOTICE_SECONDS
    assert stack.dead_letters() == []

"""What a new process costs: a command, and a worker that starts cold."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from benchmarks import targets
from benchmarks.figures import Figure
from benchmarks.processes import offline, running, timed
from benchmarks.workloads import dag_file, typical

from tidewheel.model.views import TriggerRequest
from tidewheel.service.core import Service

_CLOCK = """\
import time

from airflow.sdk import DAG, task

with DAG("clock"):
    task(lambda: time.time(), task_id="now")()
"""
_RUNTIME = """\
import json, sys, types
from tidewheel.functions.worker import handler

context = types.SimpleNamespace(aws_request_id="cold", get_remaining_time_in_millis=lambda: 900_000)
assert not handler(json.loads(sys.argv[1]), context)["batchItemFailures"]
print("served", flush=True)
input()
"""
"""Does what Lambda's runtime does, and then stays, to be weighed."""


def process(*command: object) -> float:
    run = [*map(str, command)]
    return typical(lambda: timed(lambda: subprocess.run(run, env=offline(), check=True, capture_output=True)), 11)


def megabytes(pid: int) -> float:
    """Of a process and all below it, with each shared page counted once between those that share it."""
    try:
        own = next(line for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines() if line[:4] == "Pss:")
    except (ProcessLookupError, FileNotFoundError):  # The task's own process, which has ended.
        return 0
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return int(own.split()[1]) / 1024 + sum(megabytes(int(child)) for child in children)


def cold_worker(target: targets.Emulated, dag_id: str) -> tuple[float, float]:
    """Seconds from the start of a worker with an empty disk to the time that the DAG's task returns; and its memory."""
    held: list = []
    # The deployed worker must not hear of the run.
    service = Service(replace(target.stack.ports, queue=SimpleNamespace(send=held.extend)))
    run = service.runs.trigger(TriggerRequest(dag_id))
    event = json.loads((Path(__file__).parents[1] / "events/work.json").read_text())
    event["Records"][0]["body"] = held[0].body
    with tempfile.TemporaryDirectory() as disk:
        env = {**target.env, **target.stack.deployment.resources.environment(), "TMPDIR": disk}
        command, began = [sys.executable, "-Pc", _RUNTIME, json.dumps(event)], time.time()
        with running(command, Path(disk), env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
            assert "served\n" in worker.stdout, Path(disk, "servers.log").read_text()
            memory = megabytes(worker.pid)
    [returned] = target.stack.results(target.finish(run)).values()
    return returned - began, memory


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "one.py")
        path.write_text(dag_file("one", ["only"], []))
        yield Figure("`tidewheel run` of one task, whole process", process(targets.TIDEWHEEL, "run", path), "s")
    yield Figure("`tidewheel --help`", process(targets.TIDEWHEEL, "--help"), "s")
    with targets.emulated() as target:
        target.publish({"clock.py": _CLOCK})
        seconds, memory = map(median, zip(*(cold_worker(target, "clock") for _ in range(11)), strict=True))
    boto3 = process(sys.executable, "-c", "import boto3")
    detail = f"{seconds:.3f} s against {boto3:.3f} s, on {os.cpu_count()} cores"
    yield Figure("Worker cold start to first task, against `import boto3`", seconds / boto3, "x", detail)
    yield Figure("Worker memory, before user code", memory, "MB")

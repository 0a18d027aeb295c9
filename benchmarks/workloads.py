"""The three reference workloads. Airflow and Tidewheel get the same files."""

from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

REPEATS = 5


class Workload(NamedTuple):
    name: str
    dag_id: str
    edges: list[tuple[str, str]]
    runs: int

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(task for edge in self.edges for task in edge))

    @property
    def file(self) -> str:
        return dag_file(self.dag_id, self.tasks, self.edges)


def dag_file(dag_id: str, tasks: list[str], edges: list[tuple[str, str]]) -> str:
    return f"""\
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG


def nothing():
    pass


with DAG({dag_id!r}, schedule=None, max_active_runs=32, max_active_tasks=128):
    tasks = {{name: PythonOperator(task_id=name, python_callable=nothing) for name in {tasks!r}}}
    for before, after in {edges!r}:
        tasks[before] >> tasks[after]
"""


def _chain(length: int) -> list[tuple[str, str]]:
    return list(pairwise(f"t{number}" for number in range(length)))


CHAIN = Workload("a chain of 40", "chain", _chain(40), 1)
FAN = Workload("1 to 100 to 1", "fan", [edge for n in range(100) for edge in (("root", f"m{n}"), (f"m{n}", "join"))], 1)
MANY = Workload("20 runs of 5 at once", "many", _chain(5), 20)
WORKLOADS = CHAIN, FAN, MANY
FILES = {f"{workload.dag_id}.py": workload.file for workload in WORKLOADS}


def typical(once: Callable[[], float], repeats: int = REPEATS) -> float:
    """The median, after one go to warm up."""
    return median([once() for _ in range(repeats + 1)][1:])

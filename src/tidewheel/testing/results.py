"""What a test reads from a run that has ended."""

from collections.abc import Iterable
from typing import Any

from tidewheel.authoring import xcom
from tidewheel.authoring.dag import DAG
from tidewheel.authoring.runs import DagRun
from tidewheel.engine.host import JobHost
from tidewheel.engine.records import UNTOUCHED
from tidewheel.engine.run import Run
from tidewheel.model.jobs import RETURN_VALUE
from tidewheel.service.core import Service


class FinishedRun(DagRun):
    """A `dag_run`, with its tasks by id. For a mapped task each table holds a list, in the order of the indexes."""

    def __init__(self, service: Service, dag: DAG, run_id: str) -> None:
        run = Run.load(service.world, dag.dag_id, run_id)
        super().__init__(run.view(), dag, JobHost(run, None, UNTOUCHED), run.conf)
        self._runs, self._logs = service.runs, service.tasks
        self.tasks = self._runs.tasks(dag.dag_id, run_id)
        self.states = self._by_task(task.state.value for task in self.tasks)
        self.tries = self._by_task(task.tries for task in self.tasks)
        self.errors = self._by_task(task.error for task in self.tasks)

    @property
    def results(self) -> dict[str, Any]:
        return self.xcoms(RETURN_VALUE)

    def xcoms(self, key: str) -> dict[str, Any]:
        """What each task pushed under the key, or None."""
        rows = {(row.task_id, row.map_index): row.value for row in self._runs.xcoms(self.dag_id, self.run_id, key=key)}
        return self._by_task(xcom.decode(rows.get((task.task_id, task.map_index), "null")) for task in self.tasks)

    def log(self, task_id: str | None, map_index: int = -1, try_number: int | None = None) -> str:
        """The latest try's, unless one is named. Without a task, that of the DAG's own callbacks."""
        return self._logs.whole_log(self.dag_id, self.run_id, task_id, map_index, try_number)

    def _by_task(self, values: Iterable[Any]) -> dict[str, Any]:
        table: dict[str, Any] = {}
        for task, value in zip(self.tasks, values, strict=True):
            if task.map_index < 0:
                table[task.task_id] = value
            else:
                table.setdefault(task.task_id, []).append(value)
        return table

"""Functions of Airflow's internal API that tasks and callbacks call to reach other runs."""

import json
from datetime import datetime
from typing import Any

from tidewheel.authoring import dates
from tidewheel.authoring.context import get_current_context
from tidewheel.authoring.exceptions import DagRunAlreadyExists, TaskInstanceNotFound
from tidewheel.authoring.instances import TaskInstance
from tidewheel.authoring.runs import DagRun
from tidewheel.errors import Conflict
from tidewheel.model.views import TriggerRequest


def get_task_instance(dag_id: str, task_id: str, execution_date: datetime) -> TaskInstance:
    for run in DagRun.find(dag_id, execution_date=execution_date):
        if found := run.get_task_instance(task_id):
            return found
    raise TaskInstanceNotFound(f"No run of {dag_id} that is dated {execution_date} has a task {task_id!r}.")


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: dict[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
) -> DagRun:
    """Microseconds are kept, so that two calls in one second make two runs."""
    ours = get_current_context()["dag_run"]
    values = json.loads(conf) if isinstance(conf, str) else conf or {}
    date = dates.utc_instant("execution_date", execution_date or dates.utcnow())
    try:
        return DagRun(ours.host.trigger(TriggerRequest(dag_id, run_id, date, values)), ours.dag, ours.host, values)
    except Conflict as error:
        raise DagRunAlreadyExists(str(error)) from None

"""The pool that keeps many sensors from poking one server at once."""

import re

from tidewheel.authoring.defaults import accepted_arguments
from tidewheel.authoring.operator import BaseOperator

POKES_AT_ONCE = 4


def poke_pool(task: BaseOperator) -> str | None:
    """The pool of a sensor that uses a connection and names no pool of its own."""
    if not task.is_sensor or task.pool != "default_pool":
        return None
    operator_class = getattr(task, "operator_class", type(task))
    names = sorted(name for name in accepted_arguments(operator_class) if name.endswith("conn_id"))
    if not (names := [name for name in names if name != "fs_conn_id"]):
        return None
    conn_id = next(filter(None, map(task.own_argument, names)), None)
    if isinstance(conn_id, str) and re.fullmatch(r"[\w.-]+", conn_id):
        return f"pokes:{conn_id}"
    # The id is a template, or is settled only when a mapped task expands.
    return f"pokes:{task.dag_id}.{task.task_id}" if conn_id or task.expansion else None

"""Airflow's enumerations and constants. Their values equal those of Tidewheel's own states and rules."""

import os
from enum import StrEnum
from typing import Any

from tidewheel.authoring import dates
from tidewheel.authoring.settings import conf
from tidewheel.model import graph
from tidewheel.model.states import FAILURES, SETTLED, RunState, TaskState

__version__ = "3.3.2"
"""The Airflow whose interfaces providers may count on."""

DagRunState = RunState
TriggerRule = StrEnum(  # type: ignore[misc]
    "TriggerRule",
    {rule.name: rule.value for rule in graph.TriggerRule}
    | {"DUMMY": "always", "NONE_FAILED_OR_SKIPPED": "none_failed_min_one_success"},
)
TaskInstanceState = StrEnum(  # type: ignore[misc]
    "TaskInstanceState",
    [
        *(state.name for state in TaskState if state is not TaskState.NONE),
        "QUEUED",
        "REMOVED",
        "RESTARTING",
        "SCHEDULED",
    ],
)
State = type(
    "State",
    (),
    {
        **TaskInstanceState.__members__,
        "NONE": None,
        "task_states": (None, *TaskInstanceState),
        "dag_states": tuple(RunState),
        "finished": SETTLED,
        "unfinished": frozenset({None, *TaskInstanceState}) - SETTLED - {"removed"},
        "failed_states": FAILURES,
        "success_states": SETTLED - FAILURES,
    },
)


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"


class DagRunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL_JOB = "backfill"
    ASSET_TRIGGERED = "asset_triggered"
    DATASET_TRIGGERED = "asset_triggered"


def __getattr__(name: str) -> Any:
    """The values that depend on which folder is active."""
    match name:
        case "AIRFLOW_HOME":
            return os.environ.get(name, "")
        case "DAGS_FOLDER" | "PLUGINS_FOLDER":
            return conf.get("core", name, "")
        case "TIMEZONE":
            return dates.pendulum_zone(dates.default_zone())
    raise AttributeError(name)

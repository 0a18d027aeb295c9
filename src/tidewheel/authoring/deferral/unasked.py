"""The operators that are deferred without asking, because waiting in place would hold a Lambda and outlive it.

`deferrable=True` changes more than where an operator waits, so each row puts back what would otherwise differ.
"""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.logs import print_error
from tidewheel.authoring.settings import conf

_HOME = "airflow.providers.amazon.aws.operators."


class _Rule(NamedTuple):
    settings: Callable[[Any], dict[str, Any]] = lambda task: {}
    """Attributes that give the deferred wait the interval and limit of the undeferred one."""
    clean_up: Callable[[Any], object] = lambda task: None
    """What the operator does when its undeferred wait fails."""


def _end_cluster(task: Any) -> None:
    if getattr(task, "terminate_job_flow_on_failure", False):
        task.hook.conn.terminate_job_flows(JobFlowIds=[task._job_flow_id])


def _stop_ecs_task(task: Any) -> None:
    if getattr(task, "stop_task_on_failure", False):
        task.client.stop_task(cluster=task.cluster, task=task.arn, reason="The task that started it has failed.")


def _cancel_job_run(task: Any) -> None:
    if task.job_id:
        task.hook.conn.cancel_job_run(applicationId=task.application_id, jobRunId=task.job_id)


RULES = {
    "athena.AthenaOperator": _Rule(),
    "batch.BatchOperator": _Rule(lambda task: {"max_retries": _batch_polls(task)}),
    "ecs.EcsRunTaskOperator": _Rule(clean_up=_stop_ecs_task),
    "emr.EmrAddStepsOperator": _Rule(lambda task: {"waiter_max_attempts": _step_polls(task)}),
    "emr.EmrContainerOperator": _Rule(),
    "emr.EmrCreateJobFlowOperator": _Rule(clean_up=_end_cluster),
    "emr.EmrServerlessStartJobOperator": _Rule(clean_up=_cancel_job_run),
    "glue.GlueJobOperator": _Rule(lambda t: {"waiter_delay": t.job_poll_interval, "waiter_max_attempts": sys.maxsize}),
    "glue_crawler.GlueCrawlerOperator": _Rule(),
    "glue_crawler.GlueCrawlerRunOperator": _Rule(),
    "redshift_data.RedshiftDataOperator": _Rule(),
}


def _batch_polls(task: Any) -> int:
    """Undeferred, the pause between looks grows to 400 s on average, and there are two rounds of `max_retries`."""
    pauses = (min(1 + (0.6 * look) ** 2, 600) * 2 / 3 for look in range(1, min(task.max_retries, 100_000) + 1))
    return int(2 * sum(pauses) / max(task.poll_interval, 1)) + 2


def _step_polls(task: Any) -> int:
    """Undeferred, each step has the attempts to itself."""
    steps = task.steps
    count = steps.count("HadoopJarStep") if isinstance(steps, str) else len(steps)
    return int(task.waiter_max_attempts or 60) * max(count, 1)


def _rule(task: Any) -> _Rule | None:
    """A subclass with an `execute` of its own has none: deferring would skip what follows its call to `super`."""
    owner = next(cls for cls in type(task).__mro__ if "execute" in vars(cls))
    if not owner.__module__.startswith(_HOME):
        return None
    return RULES.get(f"{owner.__module__.removeprefix(_HOME)}.{owner.__name__}")


def applies(task: Any) -> bool:
    return bool(
        _rule(task)
        and getattr(task, "deferrable", None) is False
        and getattr(task, "wait_for_completion", True)
        and not getattr(task, "waiters", None)
        and conf.getboolean("tidewheel", "defer_aws_waits", True)
    )


def prepare(task: Any) -> None:
    vars(task).update((_rule(task) or _Rule()).settings(task), deferrable=True)


def receive(task: Any, method: str, event: dict[str, Any]) -> None:
    # EMR Serverless would lose the job's own error, and start a failed application again and again.
    if event.get("status") == "failure" or (method == "execute" and event.get("status") != "success"):
        clean_up(task)
        raise AirflowException(event.get("message"))
    time.sleep(getattr(task, "sleep_before_return", 0))


def clean_up(task: Any) -> None:
    try:
        (_rule(task) or _Rule()).clean_up(task)
    except Exception as error:
        print_error(error)

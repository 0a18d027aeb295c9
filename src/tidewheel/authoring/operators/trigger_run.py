"""Starting a run of another DAG, and waiting for it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from random import SystemRandom
from typing import Any, NamedTuple

from msgspec.structs import replace

from tidewheel.authoring import dates, scope, xcom
from tidewheel.authoring.arguments import NOTSET, seconds
from tidewheel.authoring.context import Context
from tidewheel.authoring.deferral.triggers import engine_now
from tidewheel.authoring.exceptions import (
    AirflowException,
    AirflowSensorTimeout,
    AirflowSkipException,
    DagNotFound,
    DagRunAlreadyExists,
    Suspend,
)
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.sensors.base import repeated_methods
from tidewheel.authoring.sensors.memory import recall, store
from tidewheel.authoring.settings import conf as settings
from tidewheel.errors import Conflict
from tidewheel.model.graph import Link
from tidewheel.model.jobs import Host, Suspension, Watch
from tidewheel.model.states import RunState
from tidewheel.model.views import RunView, TriggerRequest

_OWN_DATE = re.compile(r"\{\{\s*(dag_run\.)?(logical_date|execution_date|ts)(\.isoformat\(\))?\s*\}\}")


class _Child(NamedTuple):
    run_id: str
    since: datetime


class TriggerDagRunOperator(BaseOperator):
    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Any = None,
        logical_date: str | datetime | None = NOTSET,
        execution_date: str | datetime | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool | str = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool | str = False,
        fail_when_dag_is_paused: bool = False,
        deferrable: bool = False,
        note: str | None = None,
        openlineage_inject_parent_info: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id, self.trigger_run_id, self.conf = trigger_dag_id, trigger_run_id, conf
        self.logical_date = execution_date or (None if logical_date is NOTSET else logical_date)
        self._undated = logical_date is None
        self.reset_dag_run, self.skip_when_already_exists = reset_dag_run, skip_when_already_exists
        self.wait_for_completion, self.poke_interval = wait_for_completion, poke_interval
        self.allowed_states = list(allowed_states or ["success"])
        self.failed_states = ["failed"] if failed_states is None else list(failed_states)
        self.fail_when_dag_is_paused, self.deferrable = fail_when_dag_is_paused, deferrable
        for state in sorted({*self.allowed_states, *self.failed_states} - {*RunState}):
            scope.refuse(self.get_dag(), f"A run has no state {state!r}. Use {', '.join(RunState)}.")

    def dag_links(self) -> tuple[Link, ...]:
        if not isinstance(self.trigger_dag_id, str) or "{{" in self.trigger_dag_id:
            return ()
        same_date = isinstance(self.logical_date, str) and _OWN_DATE.fullmatch(self.logical_date)
        waits = self.wait_for_completion is True
        return (Link("triggers_and_waits" if waits else "triggers", self.trigger_dag_id, (), 0 if same_date else None),)

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        if self.wait_for_completion:
            yield from repeated_methods(self)

    def execute(self, context: Context) -> None:
        child = recall(context["ti"].job.memo, _Child) or _Child(self._trigger(context), engine_now())
        if _is_true(self.wait_for_completion):
            self._wait(context, child)

    def _trigger(self, context: Context) -> str:
        ti, dag_id = context["ti"], self.trigger_dag_id
        if (dag := ti.host.dag(dag_id)) is None:
            raise DagNotFound(f"There is no DAG {dag_id!r}. Upload it, or correct trigger_dag_id.")
        if dag.paused:
            if self.fail_when_dag_is_paused:
                raise AirflowException(f"{dag_id} is paused, and fail_when_dag_is_paused is set. Unpause it.")
            self.log.warning("%s is paused. A triggered run goes ahead all the same.", dag_id)
        try:
            run = self._start(ti.host)
        except Conflict as error:
            if _is_true(self.skip_when_already_exists):
                raise AirflowSkipException(str(error)) from None
            raise DagRunAlreadyExists(f"{error} To run it again, set reset_dag_run=True.") from None
        self.log.info("Triggered %s: %s", dag_id, run.run_id)
        ti.xcom_push("trigger_run_id", run.run_id)
        if run.logical_date and self.dag.airflow_version == 2:
            for key in ("trigger_logical_date_iso", "trigger_execution_date_iso"):
                ti.xcom_push(key, run.logical_date.isoformat())
        return str(run.run_id)

    def _start(self, host: Host) -> RunView:
        run_id = str(self.trigger_run_id) if self.trigger_run_id else None
        request = TriggerRequest(self.trigger_dag_id, run_id, None, self._conf(), self.reset_dag_run)
        if date := dates.aware("logical_date", self.logical_date or None):
            return host.trigger(replace(request, logical_date=dates.plain_utc(date)))
        if self._undated:
            return host.trigger(request)
        while True:
            # The run is dated now. Tasks that trigger in the same millisecond must each get a run of their own.
            now = engine_now() + timedelta(microseconds=SystemRandom().randrange(1000))
            try:
                return host.trigger(replace(request, logical_date=now, reset=self.reset_dag_run and bool(run_id)))
            except Conflict:
                if run_id and host.run(self.trigger_dag_id, run_id):
                    raise

    def _conf(self) -> dict[str, Any]:
        try:
            conf = json.loads(self.conf) if isinstance(self.conf, str) and self.conf else self.conf or {}
            if isinstance(conf, Mapping):
                return dict(xcom.plain(xcom.encode(dict(conf)).decode()))
        except (TypeError, ValueError) as error:
            raise AirflowException(f"conf is not JSON: {error}. Pass a dict of JSON values.") from None
        raise AirflowException(f"conf is {conf!r:.60}. Pass a dict, or the JSON of one.")

    def _wait(self, context: Context, child: _Child) -> None:
        name = f"the run {child.run_id} of {self.trigger_dag_id}"
        run = context["ti"].host.run(self.trigger_dag_id, child.run_id)
        if run is None or run.state in self.failed_states:
            raise AirflowException(f"Waiting for {name} has ended: it {f'is {run.state}' if run else 'was deleted'}.")
        if run.state in self.allowed_states:
            return
        limit = settings.getfloat("sensors", "default_timeout")
        if (engine_now() - child.since).total_seconds() >= limit:
            raise AirflowSensorTimeout(
                f"[sensors] default_timeout, {limit:g} s, has passed, and {name} is {run.state}."
            )
        self.log.info("Waiting for %s, which is %s.", name, run.state)
        watch = Watch(run.dag_id, run.run_id, settled=int(run.state.ended))
        pause = seconds("poke_interval", self.poke_interval) or 1
        raise Suspend(Suspension(pause, store(child), self.deferrable, name, (watch,)))


def _is_true(value: bool | str) -> bool:
    """A template gives text."""
    return value.strip().lower() in ("true", "1", "yes") if isinstance(value, str) else bool(value)

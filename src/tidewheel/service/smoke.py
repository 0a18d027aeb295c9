"""Proves a deployment from end to end with four small DAGs, and then removes them.

The sensor and the chain are longer than 16 steps, because that is where Lambda's loop detection would stop them.
"""

from collections.abc import Callable, Iterator
from datetime import timedelta

from msgspec.structs import replace

from tidewheel.engine import catalog, controls, dags, gates, history, inbox, keys, publishing, retention, runs
from tidewheel.engine.catalog import Manifest
from tidewheel.engine.ports import DUE, Key
from tidewheel.engine.run import Run
from tidewheel.engine.timing import MINUTE, as_date, span
from tidewheel.engine.world import World
from tidewheel.model.checks import Check
from tidewheel.model.events import Event
from tidewheel.model.jobs import RETURN_VALUE
from tidewheel.model.states import RunState
from tidewheel.model.views import TriggerRequest
from tidewheel.service.releases import Folder
from tidewheel.service.why import Why

PREFIX = "tidewheel_smoke"
_FILE = f"{PREFIX}.py"
_POKES, _TASKS, _FIRINGS = 20, 40, 3
_DAGS = '''\
"""Uploaded by `tidewheel doctor --smoke`, which removes it again. If it is left over, delete it."""

from datetime import datetime

from airflow.sdk import DAG, BaseSensorOperator, task

from tidewheel import OnFile

LIVE = dict(is_paused_upon_creation=False, catchup=False)


class Counter(BaseSensorOperator):
    pokes = 0

    def poke(self, context):
        self.pokes += 1
        return self.pokes == {pokes}


@task
def step(count):
    return count + 1


@task
def read(dag_run):
    return dag_run.conf["events"][0]["key"]


# Every second, whichever end of the expression the seconds are at.
with DAG("{name}_cron", schedule="* * * * * *", end_date=datetime.fromisoformat("{end}"), max_active_runs=1, **LIVE):
    step(0)

with DAG("{name}_file", schedule=OnFile("{name} *"), **LIVE):
    read()

with DAG("{name}_sensor", **LIVE):
    Counter(task_id="count", poke_interval=1)

with DAG("{name}_chain", **LIVE):
    count = 0
    for number in range({tasks}):
        count = step.override(task_id=f"step_{{number}}")(count)
'''


class Smoke:
    def __init__(self, world: World, folder: Folder, drops: Folder, seconds: float) -> None:
        self._world, self._folder, self._drops, self._patience = world, folder, drops, span(seconds)
        self._name = f"{PREFIX}_{keys.digest(world.token())[:6]}"
        # S3 encodes a space and a plus in its events, and each kind of event does so differently.
        self._key = f"{self._name} a+b"

    def run(self, report: Callable[[Check], None]) -> None:
        """The files go whatever happens. The runs go if all passed, and otherwise stay to be looked at."""
        before, passed = catalog.live(self._world), False
        try:
            statuses = set()
            for check in self._checks(before):
                statuses.add(check.status)
                report(check)
            passed = "fail" not in statuses
        finally:
            report(self._clean_up(before, passed))

    def _checks(self, before: Manifest) -> Iterator[Check]:
        world, began = self._world, self._world.now()
        end = as_date(began + self._patience) + timedelta(seconds=1)
        self._folder.write(
            _FILE, _DAGS.format(name=self._name, end=end.isoformat(), pokes=_POKES, tasks=_TASKS).encode()
        )
        # Nothing is requested, since the bucket's own notification is among the things on trial.
        if (
            not self._until(lambda: _FILE in self._errors() or self._is_live(), began + self._patience)
            or not self._is_live()
        ):
            yield Check("upload", "fail", self._errors().get(_FILE, f"{_FILE} was uploaded, and never loaded."))
            return
        yield Check("upload", "ok", f"A DAG file was live after {self._since(began)}.")

        started = world.now()
        awaited: dict[str, Callable[[list[Run]], Check]] = {"cron": _cron, "sensor": _sensor, "chain": _chain}
        if others := [entry for entry, _ in inbox.listeners(before, Event("", "file", self._key, {}))]:
            yield Check("file", "warn", f"Not tried, since any file would start {others[0].profile.dag_id} too.")
        else:
            self._drops.write(self._key, b"smoke\n")
            awaited["file"] = lambda found: _returned(
                "file", found[0], f'"{self._key}"', "A dropped file started its run"
            )
        for kind in ("sensor", "chain"):
            runs.trigger(world, TriggerRequest(f"{self._name}_{kind}"), "tidewheel doctor", world.token())
        while awaited:
            late = world.now() - began > self._patience
            for kind in list(awaited):
                if check := self._verdict(kind, awaited[kind], late):
                    del awaited[kind]
                    took = f" ({self._since(started)})" if check.status == "ok" else ""
                    yield replace(check, detail=f"{check.detail}{took}.")
            world.ports.clock.sleep(250 if awaited else 0)

    def _verdict(self, kind: str, judge: Callable[[list[Run]], Check], late: bool) -> Check | None:
        dag_id = f"{self._name}_{kind}"
        ended = [run for run in history.runs(self._world, dag_id, newest_first=False) if run.state.ended]
        failed = any(run.state is RunState.FAILED for run in ended)
        enough = len(ended) >= (_FIRINGS if kind == "cron" else 1)
        if not (failed or enough or late):
            return None
        if enough and not failed:
            check = judge(ended)
        else:
            reason = Why(self._world).dag(dag_id)
            reason = next((each for each in reason.also if each.code == "failed"), reason)
            while reason.because:
                reason = reason.because[0]
            lead = "It failed" if failed else "It did not end in time"
            check = Check(kind, "fail", f"{lead}. {reason.sentence.rstrip('.')}", reason.command)
        dags.pause(self._world, dag_id, None)
        return check

    def _clean_up(self, before: Manifest, passed: bool) -> Check:
        world = self._world
        self._folder.write(_FILE, None)
        self._drops.write(self._key, None)
        publishing.request(world, settle=0)
        for dag_id in self._ours():
            dags.pause(world, dag_id, None)
            for run in history.runs(world, dag_id):
                if not run.state.ended:
                    controls.halt(run, RunState.FAILED, "The smoke test is over.")

        def is_gone() -> bool:
            item = world.get(keys.CATALOG)
            return publishing.is_served(item) and item.get("settled") == item.get("manifest")

        if not self._until(is_gone, world.now() + max(self._patience, MINUTE)):
            return Check("clean-up", "warn", "The files are deleted, and no worker has noticed yet.")
        forgotten = [dag_id for dag_id in self._ours() if passed and self._erase(dag_id)]
        publishing.forget(world, forgotten, before)
        if self._ours():
            return Check("clean-up", "warn", f"The files are deleted. The runs of {PREFIX}_* are kept to be read.")
        return Check("clean-up", "ok", "The files, the DAGs and their runs are deleted.")

    def _erase(self, dag_id: str) -> bool:
        world = self._world
        if not catalog.live(world).entry(dag_id).retired:
            return False
        for run in list(history.runs(world, dag_id)):
            run.absorb(world.write(run.key, {}, {"doomed": 1, DUE: world.now()}).item)
            retention.erase(run)
        for key in (keys.dag(dag_id), keys.gate(gates.runs_gate(dag_id)), keys.mailbox(dag_id)):
            for sort, _ in world.query(key.partition):
                world.delete(Key(key.partition, sort))
        return True

    def _ours(self) -> list[str]:
        """With those that an earlier test left."""
        entries = catalog.live(self._world).entries
        return [dag_id for dag_id, entry in entries.items() if entry.profile.file == _FILE]

    def _is_live(self) -> bool:
        return f"{self._name}_chain" in catalog.live(self._world).entries

    def _errors(self) -> dict[str, str]:
        manifest = catalog.live(self._world)
        return {_FILE if manifest.refused else error.file: error.message for error in manifest.errors}

    def _until(self, is_so: Callable[[], bool], deadline: int) -> bool:
        while not (so := is_so()) and self._world.now() < deadline:
            self._world.ports.clock.sleep(200)
        return so

    def _since(self, began: int) -> str:
        return f"{(self._world.now() - began) / 1000:.1f} s"


def _cron(ended: list[Run]) -> Check:
    return Check("cron", "ok", f"A schedule fired {len(ended)} times")


def _sensor(ended: list[Run]) -> Check:
    turns = ended[0].committed((0, -1)).turn
    return Check("sensor", "ok" if turns == _POKES else "fail", f"A sensor was woken for {turns} of {_POKES} pokes")


def _chain(ended: list[Run]) -> Check:
    return _returned("chain", ended[0], str(_TASKS), f"A value passed along {_TASKS} tasks")


def _returned(name: str, run: Run, wanted: str, success: str) -> Check:
    values = [row.value for row in history.xcoms(run, [run.layout.nodes[-1].task_id], RETURN_VALUE)]
    if values == [wanted]:
        return Check(name, "ok", success)
    return Check(name, "fail", f"The last task returned {', '.join(values) or 'nothing'}, not {wanted}")

"""The embedded service: a runtime, with the DAG folder and the inbox watched."""

import os
import shutil
import signal
import time
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Protocol

import watchfiles

from tidewheel.engine import keys, publishing
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Alert
from tidewheel.errors import BadInput
from tidewheel.local import webhooks
from tidewheel.local.home import FOLDERS, Home
from tidewheel.local.inbox import InboxFolder
from tidewheel.local.observing import Observed
from tidewheel.local.runtime import Runtime
from tidewheel.local.source import FolderSource
from tidewheel.model import lineage
from tidewheel.model.jobs import Host, Job, Monitor, Outcome, Session
from tidewheel.runner.forks import ForkRunner
from tidewheel.service.core import Service

_NOTES = "notes"


class Audience(Protocol):
    def started(self, folder: Path, inbox: Path, home: Path) -> None: ...
    def listening(self, hooks: str) -> None: ...
    def published(self, service: Service) -> None: ...
    def dropped(self, key: str, dag_ids: list[str]) -> None: ...
    def executed(self, job: Job, outcome: Outcome) -> None: ...
    def alerted(self, alert: Alert) -> None: ...
    def stopping(self, busy: int) -> None: ...


def serve(folder: Path, inbox: Path, state: Path, workers: int, audience: Audience, webhook_port: int | None) -> None:
    """Runs until interrupted."""
    if folder.is_relative_to(inbox):
        raise BadInput(f"The DAG folder is inside the inbox, {inbox}. Name another inbox with --inbox.")
    try:
        inbox.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot use {inbox} as the inbox: {error.strerror}. Name another with --inbox.") from None

    def execute(session: Session, job: Job, host: Host, monitor: Monitor) -> Outcome:
        outcome = session.execute(job, host, monitor)
        audience.executed(job, outcome)
        return outcome

    notes = state / _NOTES
    os.environ.update({lineage.INBOX: str(inbox), lineage.NOTES: str(notes)})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        closing(Home(state)) as home,
        home.serving(),
        nullcontext() if webhook_port is None else webhooks.serving(home, webhook_port) as hooks,
        ForkRunner(home.ports.blobs, home.vault, state / "cache") as runner,
    ):
        runtime = Runtime(
            home, Observed(runner, execute), FolderSource(folder, (inbox, state)), workers, audience.alerted
        )
        runtime.engine.world.write(FOLDERS, {}, {"dags": str(folder), "inbox": str(inbox)})
        home.queue.reclaim()
        runtime.engine.recover()
        shutil.rmtree(notes, ignore_errors=True)
        notes.mkdir()
        audience.started(folder, inbox, state)
        if hooks:
            audience.listening(hooks)
        with runtime:
            with suppress(KeyboardInterrupt):
                _watch(runtime.engine, Service(home.ports), folder, inbox, state, audience)
            runtime.retire()
            with suppress(KeyboardInterrupt):
                if runtime.working:
                    audience.stopping(runtime.working)
                while runtime.working:
                    time.sleep(0.05)
            runner.close()


def _watch(engine: Engine, service: Service, folder: Path, inbox: Path, state: Path, audience: Audience) -> None:
    world, drops = engine.world, InboxFolder(inbox, engine, state / _NOTES)
    shown, must_publish, must_scan = None, True, True
    ignored = watchfiles.DefaultFilter(ignore_paths=[state])
    watch = watchfiles.watch(folder, inbox, watch_filter=ignored, rust_timeout=200, yield_on_timeout=True, debounce=500)
    for changes in watch:
        dropped = {path for _, path in changes if Path(path).is_relative_to(inbox)}
        must_scan |= bool(dropped) or drops.is_waiting
        if must_publish or any(path not in dropped for _, path in changes):
            # The environment may differ from last time, so the first load is made even if no file has changed.
            publishing.request(world, force=must_publish, settle=0)
            must_publish = False
        item = world.get(keys.CATALOG)
        # Files wait for the DAGs to load, so that one dropped together with its DAG is not missed.
        if publishing.is_served(item):
            if item.get("manifest") != shown:
                shown = item.get("manifest")
                audience.published(service)
            for key, dag_ids in drops.scan() if must_scan else ():
                audience.dropped(key, dag_ids)
            must_scan = False

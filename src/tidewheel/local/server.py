"""The embedded service: a runtime, with the DAG folder and the inbox watched.

Both are polled. That needs no watch for each folder of a virtual environment, works on mounted and shared disks, and
outlives a folder that is removed and made again, as by a checkout.
"""

import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Protocol

from tidewheel.engine import catalog, keys, publishing
from tidewheel.engine.catalog import Manifest
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Alert
from tidewheel.errors import BadInput
from tidewheel.local import webhooks
from tidewheel.local.causes import Causes
from tidewheel.local.home import FOLDERS, Home
from tidewheel.local.inbox import InboxFolder
from tidewheel.local.observing import Observed
from tidewheel.local.runtime import Runtime
from tidewheel.local.source import FolderSource
from tidewheel.model.jobs import Host, Job, Monitor, Outcome, Session
from tidewheel.runner.forks import ForkRunner
from tidewheel.service.core import Service

_POLL_SECONDS = 0.2
_REST = 20
"""Times as long as a look took, so that watching large folders costs at most 5% of a core."""
_SETTLE = 100


class Audience(Protocol):
    def started(self, folder: Path, inbox: Path, home: Path) -> None: ...
    def listening(self, hooks: str) -> None: ...
    def published(self, service: Service, changed: list[str]) -> None: ...
    def dropped(self, key: str, dag_ids: list[str]) -> None: ...
    def executed(self, job: Job, outcome: Outcome) -> None: ...
    def alerted(self, alert: Alert) -> None: ...
    def stopping(self, busy: int) -> None: ...


def serve(
    folder: Path,
    inbox: Path,
    state: Path,
    workers: int,
    audience: Audience,
    webhook_port: int | None,
    beside: Callable[[Home], AbstractContextManager[object]],
) -> None:
    """Runs until interrupted, with `beside` entered for as long."""
    if folder.is_relative_to(inbox) or state.is_relative_to(inbox):
        raise BadInput(f"The inbox, {inbox}, holds the DAG folder or the state. Name another with --inbox.")
    if folder.is_relative_to(state):
        raise BadInput(f"The DAG folder is inside the folder for state, {state}. Name another with --home.")
    try:
        inbox.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"Cannot use {inbox} as the inbox: {error.strerror}. Name another with --inbox.") from None

    def execute(session: Session, job: Job, host: Host, monitor: Monitor) -> Outcome:
        with causes.running(job.depth):
            outcome = session.execute(job, host, monitor)
        audience.executed(job, outcome)
        return outcome

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        closing(Home(state)) as home,
        home.serving(),
        beside(home),
        nullcontext() if webhook_port is None else webhooks.serving(home, webhook_port) as hooks,
        ForkRunner(home.ports.blobs, home.vault, state / "cache") as runner,
    ):
        source, causes = FolderSource(folder, (inbox, state)), Causes(home.ports.clock)
        runtime = Runtime(home, Observed(runner, execute), source, workers, audience.alerted)
        engine = runtime.engine
        engine.world.write(FOLDERS, {}, {"dags": str(folder), "inbox": str(inbox)})
        home.queue.reclaim()
        engine.recover()
        audience.started(folder, inbox, state)
        if hooks:
            audience.listening(hooks)
        with runtime:
            try:
                with suppress(KeyboardInterrupt):
                    _watch(engine, source, InboxFolder(inbox, engine, causes), audience)
                runtime.retire()
                with suppress(KeyboardInterrupt):
                    if runtime.working:
                        audience.stopping(runtime.working)
                    while runtime.working:
                        time.sleep(0.05)
            finally:
                runner.close()


def _watch(engine: Engine, source: FolderSource, inbox: InboxFolder, audience: Audience) -> None:
    world, service = engine.world, Service(engine.world.ports)
    listing = source.list()
    # The environment may differ from last time, so the first load is made even if no file has changed.
    publishing.request(world, force=True, settle=0)
    shown: Manifest | None = None
    while True:
        began = time.thread_time()
        # The inbox first: a DAG that was saved before a file was dropped is then loaded before the file is announced.
        dropped, before, listing = inbox.look(), listing, source.list()
        rest = (time.thread_time() - began) * _REST
        if listing != before:
            publishing.request(world, settle=_SETTLE)
        if publishing.is_served(item := world.get(keys.CATALOG)):
            if (manifest := catalog.manifest_in(world, item)) is not shown and manifest != shown:
                changed = manifest.revisions.items() ^ (shown.revisions if shown else {}).items()
                audience.published(service, sorted({path for path, _ in changed}) if shown else [])
                shown = manifest
            for name, stat in dropped.items():
                if (dag_ids := inbox.announce(name, stat)) is not None:
                    audience.dropped(name, dag_ids)
        time.sleep(max(_POLL_SECONDS, rest))

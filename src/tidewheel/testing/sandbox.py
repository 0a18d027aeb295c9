"""The real engine on one thread, with a clock that jumps over every wait."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace as with_ports
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from tidewheel.authoring import dates, runtime
from tidewheel.authoring.dag import DAG
from tidewheel.authoring.graphs import build_graph
from tidewheel.compat.dagbag import DagBag
from tidewheel.engine import messages, publishing
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Alert, Wake
from tidewheel.engine.ports import Blobs, Channel, Store
from tidewheel.engine.timing import MINUTE, SECOND, as_date
from tidewheel.engine.worker import Worker
from tidewheel.errors import BadInput, NotFound
from tidewheel.local.home import Home
from tidewheel.local.source import FolderSource
from tidewheel.model.graph import Graph, ParsedFile
from tidewheel.model.jobs import Code, Parsed, Vault
from tidewheel.model.views import TriggerRequest
from tidewheel.service.core import Service
from tidewheel.service.secrets import Connections, Variables
from tidewheel.testing.inline import InlineRunner, VirtualClock
from tidewheel.testing.results import FinishedRun


class Sandbox:
    """The test, its tasks and their assets start runs, and no clock does. Each run sees those before it."""

    def __init__(self, *, store: Store | None = None, blobs: Blobs | None = None, vault: Vault | None = None) -> None:
        self._stack = stack = ExitStack()
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidewheel-")))
        self._clock = VirtualClock()
        home = stack.enter_context(closing(Home(scratch, self._clock, durable=False)))
        ports = with_ports(home.ports, store=store or home.store, blobs=blobs or home.ports.blobs)
        self._queue, self._engine, self._runner = home.queue, Engine(ports), InlineRunner(self._clock)
        self._worker = Worker(self._engine, self._runner, FolderSource(scratch))
        self._graphs: dict[str, Graph] = {}
        self._ticked = 0
        self.vault = vault or home.vault
        self.service = Service(ports)
        self.alerts: list[Alert] = []
        self.variables = Variables(self.service.world, self.vault)
        self.connections = Connections(self.service.world, self.vault)

    def __enter__(self) -> Self:
        """From here on the test's own code, and the files that it loads, read the sandbox's Variables."""
        self._stack.enter_context(runtime.lent(self.vault))
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    @property
    def now(self) -> datetime:
        """The virtual time. It begins as the real time, and may be set."""
        return as_date(self._clock.time)

    @now.setter
    def now(self, moment: datetime) -> None:
        self._clock.time, self._ticked = round(dates.utc_instant("now", moment).timestamp() * SECOND), 0

    def load(self, path: str | os.PathLike[str]) -> DagBag:
        """Add the DAGs of a file or folder. Raises if any has an error."""
        bag = DagBag(path)
        if bag.import_errors:
            raise BadInput("\n".join(bag.import_errors.values()))
        self._runner.dags |= bag.dags
        self._graphs |= bag.graphs
        return bag

    def add(self, dag: DAG, *, succeed: str | re.Pattern[str] | None = None) -> None:
        """Tasks whose whole id matches `succeed` do so without running."""
        graph = build_graph(dag, os.path.basename(dag.fileloc))
        if succeed:
            nodes = (replace(node, noop=True) if re.fullmatch(succeed, node.task_id) else node for node in graph.nodes)
            graph = replace(graph, nodes=tuple(nodes))
        self._runner.dags[dag.dag_id], self._graphs[dag.dag_id] = dag, graph

    def run(
        self,
        dag: DAG | str,
        *,
        logical_date: datetime | str | None = None,
        conf: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        within: timedelta = timedelta(days=30),
    ) -> FinishedRun:
        """Run a DAG, or one loaded under this id, to its end. Raises if that is not `within` so much virtual time."""
        if isinstance(dag, DAG):
            self.add(dag)
            dag = dag.dag_id
        if dag not in self._graphs:
            raise NotFound(f"No DAG {dag!r} has been loaded. There is: {', '.join(sorted(self._graphs)) or 'none'}.")
        files = tuple(ParsedFile(graph.profile.file, (_unpaused(graph),)) for graph in self._graphs.values())
        publishing.install(self.service.world, Parsed(Code("inline"), files))
        date = None if logical_date is None else dates.utc_instant("logical_date", logical_date)
        started = self.service.runs.trigger(TriggerRequest(dag, run_id, date, dict(conf or {})))
        with runtime.lent(self.vault):
            ended = self._turn_until(lambda: self.service.runs.is_over(started.dag_id, started.run_id), within)
        if not ended:
            tasks = self.service.runs.tasks(dag, started.run_id, details=False)
            waiting = ", ".join(f"{task.task_id} is {task.state}" for task in tasks if task.wakes_at)
            raise TimeoutError(f"The run of {dag} has not ended after {within}: {waiting or 'no task can start'}.")
        self._clock.sleep(SECOND)
        return FinishedRun(self.service, self._runner.dags[dag], started.run_id)

    def runs(self, dag_id: str) -> list[FinishedRun]:
        """Those that have ended, whatever started them; the oldest first."""
        views = reversed(self.service.runs.of(dag_id, limit=10_000))
        return [FinishedRun(self.service, self._runner.dags[dag_id], run.run_id) for run in views if run.state.ended]

    def _turn_until(self, is_over: Callable[[], bool], within: timedelta) -> bool:
        clock = self._clock
        deadline = clock.time + within.total_seconds() * SECOND
        while clock.time <= deadline:
            at, message_id = self._queue.first(tuple(Channel)) or (int(deadline) + 1, None)
            if message_id is not None and at <= clock.time:
                self._deliver(message_id)
            elif is_over():
                return True
            elif (tick := self._next_tick(at)) is not None:
                clock.time = self._ticked = tick
                self._engine.tick()
            else:
                clock.time = at
        return False

    def _next_tick(self, before: int) -> int | None:
        """The minutes in which a tick would find nothing are passed over."""
        due = min((at for _, at in self.service.world.ports.store.due(before)), default=before)
        tick = max(due, self._ticked + MINUTE, self._clock.time)
        return tick if tick < before else None

    def _deliver(self, message_id: int) -> None:
        delivery = self._queue.take(message_id)
        self._queue.finish(delivery)
        message = messages.decode(delivery.body)
        if isinstance(message, Wake):
            self._engine.wake(message)
        elif isinstance(message, Alert):
            self.alerts.append(message)
        else:
            self._worker.handle(message)


def _unpaused(graph: Graph) -> Graph:
    return replace(graph, profile=replace(graph.profile, paused_at_creation=False))

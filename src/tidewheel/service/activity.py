"""What is going on across all DAGs. It is found through the index of due times, so history adds nothing to the cost."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from msgspec import Struct

from tidewheel.engine import attempts, catalog, dags, history, keys, mailboxes
from tidewheel.engine.ports import Key
from tidewheel.engine.run import Run
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World, number
from tidewheel.model.states import RunState, TaskState
from tidewheel.model.views import RunView, TaskView

_NEVER = 2**62
_EVENTS_COUNTED = 1000
_READERS = 8


class Failure(Struct, frozen=True):
    run: RunView
    task: TaskView | None
    """The first that failed; None if the run timed out or was cancelled."""


class Wait(Struct, frozen=True):
    dag_id: str
    run_id: str
    task: TaskView
    reason: str | None
    others: int
    """How many more instances of this mapped task are waiting."""


class Window(Struct, frozen=True):
    dag_id: str
    events: int
    """Counted up to a thousand."""
    subject: str
    """Of the first event."""
    opened_at: datetime
    closes_at: datetime | None
    """None if it waits for other assets, or for its DAG to be unpaused."""
    paused: bool


class UnderWay(Struct, frozen=True):
    runs: list[RunView]
    run_count: int
    """Which may be more than are listed."""
    waits: list[Wait]
    windows: list[Window]


class Activity:
    def __init__(self, world: World) -> None:
        self._world = world

    def failing(self, since: datetime) -> list[Run]:
        """Each DAG's latest run to fail, unless it has been cleared or marked since. The latest failure first."""
        world = self._world
        rows = [row for row in world.query(keys.failure("").partition) if as_date(number(row[1], "at")) >= since]
        ids = [(dag_id, str(item["run"])) for dag_id, item in sorted(rows, key=lambda row: -number(row[1], "at"))]
        return [run for run in self._load(ids) if run.state is RunState.FAILED]

    def failures(self, runs: list[Run]) -> list[Failure]:
        with ThreadPoolExecutor(_READERS) as pool:
            return list(pool.map(_failure, runs))

    def under_way(self, limit: int = 100) -> UnderWay:
        world = self._world
        due = [key for key, _ in sorted(world.retry(lambda: list(world.ports.store.due(_NEVER))), key=lambda r: r[1])]
        ids = [keys.run_ids(key) for key in due if keys.kind(key) == "run"]
        runs = [run for run in self._load(ids[:limit]) if not run.state.ended]
        runs.sort(key=lambda run: (run.state is RunState.QUEUED, run.head.queued_at))
        with ThreadPoolExecutor(_READERS) as pool:
            windows = list(pool.map(self._window, [key for key in due if keys.kind(key) == "mailbox"][:limit]))
            waits = [wait for found in pool.map(_waits, runs) for wait in found]
        return UnderWay(
            [run.view() for run in runs],
            len(runs) + len(ids[limit:]),
            waits[:limit],
            [window for window in windows if window],
        )

    def _load(self, ids: list[tuple[str, str]]) -> list[Run]:
        items = self._world.get_many([keys.run(*pair) for pair in ids])
        return [Run(self._world, *pair, item) for pair, item in zip(ids, items, strict=True) if "head" in item]

    def _window(self, key: Key) -> Window | None:
        world, dag_id = self._world, keys.subject(key)
        letters = mailboxes.pending(world, key, _EVENTS_COUNTED)
        if not letters:
            return None
        first = letters[0]
        paused = dags.is_paused(catalog.live(world).entry(dag_id), world.get(keys.dag(dag_id)))
        closes = None if paused or not first.policy.window else as_date(first.at + first.policy.window)
        return Window(dag_id, len(letters), first.subject, as_date(first.at), closes, paused)


def _failure(run: Run) -> Failure:
    first = next((pair for pair in history.instances(run) if pair[1].state is TaskState.FAILED), None)
    return Failure(run.view(), first and history.task_view(run, *first, attempts.load(run, [first])[0]))


def _waits(run: Run) -> list[Wait]:
    by_node: dict[int, list[int]] = {}
    for node, index in sorted(run.plan.waiting):
        by_node.setdefault(node, []).append(index)
    firsts = [((node, indexes[0]), run.committed((node, indexes[0]))) for node, indexes in by_node.items()]
    return [
        Wait(
            run.dag_id,
            run.run_id,
            history.task_view(run, ref, record, attempt),
            attempt.reason or attempt.error if attempt else None,
            len(by_node[ref[0]]) - 1,
        )
        for (ref, record), attempt in zip(firsts, attempts.load(run, firsts), strict=True)
    ]

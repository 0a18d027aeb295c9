"""One task instance in depth: its tries, its rendered fields and its log."""

import codecs
import sys
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tidewheel.engine import attempts, history, keys
from tidewheel.engine.attempts import Attempt
from tidewheel.engine.ports import Key
from tidewheel.engine.records import Record, Ref
from tidewheel.engine.run import Run
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World, binary, unpack
from tidewheel.errors import BadInput, NotFound
from tidewheel.limits import MB
from tidewheel.model.states import SUSPENDED, WAITING, TaskState
from tidewheel.model.views import TaskView, XComRow
from tidewheel.service.views import LogPage, TaskDetail

_ROWS = 64
_NEXT = "-"
"""After a piece's name, this sorts before the name of the piece that follows."""
_REMEMBERED = 50_000


class Tasks:
    def __init__(self, world: World) -> None:
        self._world = world
        self._seen: dict[tuple[Key, int, Ref, Record], TaskView] = {}

    def of(self, run: Run, task_id: str | None = None, *, details: bool = True) -> list[TaskView]:
        """Upstream first. Without details there are no end times or errors, and nothing more is read."""
        records = history.instances(run, None if task_id is None else [task_id])
        return self._views(run, records) if details else [history.task_view(run, *pair, None) for pair in records]

    def detailed(self, run: Run, tasks: Sequence[TaskView]) -> list[TaskView]:
        """These instances as the run has them now, with their details."""
        index = run.layout.index
        refs = [(index[task.task_id], task.map_index) for task in tasks if task.task_id in index]
        return self._views(run, [(ref, run.committed(ref)) for ref in refs])

    def xcoms(self, run: Run, task_id: str, map_index: int = -1, key: str | None = None) -> list[XComRow]:
        locate(run, task_id, map_index)
        return history.xcoms(run, [task_id], key, [map_index])

    def get(self, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> TaskDetail:
        run = Run.load(self._world, dag_id, run_id)
        ref = locate(run, task_id, map_index)
        record = run.committed(ref)
        [attempt] = attempts.load(run, [(ref, record)])
        return TaskDetail(
            task=history.task_view(run, ref, record, attempt),
            node=run.layout.nodes[ref[0]],
            rendered=attempt.rendered if attempt else {},
            waiting_for=attempt.reason or None if attempt and record.state in WAITING else None,
        )

    def tries(self, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> list[TaskView]:
        """Every try so far, the first first, including those from before a clear."""
        run = Run.load(self._world, dag_id, run_id)
        ref = locate(run, task_id, map_index)
        return [self._try(run, ref, number) for number in range(1, run.committed(ref).tries + 1)]

    def log(
        self,
        dag_id: str,
        run_id: str,
        task_id: str | None,
        map_index: int = -1,
        try_number: int | None = None,
        after: str = "",
        *,
        size: int = MB,
    ) -> LogPage:
        """About `size` bytes of the latest try's log, unless a try is named. Without a task: the DAG's callbacks'."""
        partition, prefix, page = self._open(dag_id, run_id, task_id, map_index, try_number)
        sort, skip = _parse_cursor(after)
        data = bytearray()
        for sort, piece in self._pieces(partition, prefix, sort):  # noqa: B020
            taken = piece[skip : skip + size - len(data)]
            data += taken
            skip += len(taken)
            if skip < len(piece):
                # The page ends between characters, so that each page is text.
                text, used = codecs.utf_8_decode(data, "replace", False)
                cursor = f"{sort}:{max(skip - len(data) + used, 0)}"
                return replace(page, text=text, cursor=cursor, more=True, complete=False)
            after, skip = f"{sort}{_NEXT}:0", 0
        return replace(page, text=data.decode(errors="replace"), cursor=after)

    def whole_log(
        self, dag_id: str, run_id: str, task_id: str | None, map_index: int = -1, try_number: int | None = None
    ) -> str:
        return self.log(dag_id, run_id, task_id, map_index, try_number, size=sys.maxsize).text

    def log_end(
        self, dag_id: str, run_id: str, task_id: str | None, map_index: int, try_number: int | None, size: int
    ) -> LogPage:
        """The last `size` bytes, where the error is, without reading what comes before."""
        partition, prefix, page = self._open(dag_id, run_id, task_id, map_index, try_number)
        data, last, cursor = b"", prefix + keys.LAST, ""
        while len(data) <= size:
            rows = [row for row in self._world.query(partition, prefix, last, _ROWS, reverse=True) if row[0] != last]
            for last, item in rows:
                cursor = cursor or f"{last.removeprefix(prefix)}{_NEXT}:0"
                if "log" in item and len(data) <= size:
                    data = self._world.fetch(binary(item, "log")) + data
            if len(rows) < _ROWS - 1:
                break
        cut = len(data) > size
        if cut:
            data = data[-size:]
            data = data[data.find(b"\n", 0, -1) + 1 :]
        return replace(page, text=data.decode(errors="replace"), cursor=cursor, cut=cut)

    def follow(
        self, dag_id: str, run_id: str, task_id: str, map_index: int = -1, try_number: int | None = None
    ) -> Iterator[str]:
        """The log as it grows, until the try ends. A task that has not started is waited for."""
        after = ""
        while True:
            page = self.log(dag_id, run_id, task_id, map_index, try_number, after)
            after, try_number = page.cursor, page.try_number or None
            yield page.text
            if page.complete:
                return
            time.sleep(0 if page.more else 0.5)

    def _views(self, run: Run, records: list[tuple[Ref, Record]]) -> list[TaskView]:
        """A record vouches for one attempt, which never changes. So watching a run reads each attempt once."""
        if len(self._seen) > _REMEMBERED:
            self._seen = {}
        seen, stamp = self._seen, (run.key, hash((run.head.queued_at, run.head.version, run.epoch)))
        fresh = [pair for pair in records if (*stamp, *pair) not in seen]
        for pair, attempt in zip(fresh, attempts.load(run, fresh), strict=True):
            seen[*stamp, *pair] = history.task_view(run, *pair, attempt)
        return [seen[*stamp, *pair] for pair in records]

    def _open(
        self, dag_id: str, run_id: str, task_id: str | None, map_index: int, try_number: int | None
    ) -> tuple[str, str, LogPage]:
        """Whether the try has ended is read before its log, so a page that says so misses nothing."""
        run = Run.load(self._world, dag_id, run_id)
        ref = None if task_id is None else locate(run, task_id, map_index)
        record = run.committed(ref) if ref else Record()
        if try_number is not None and not 0 < try_number <= record.tries:
            raise NotFound(f"{task_id} has no try {try_number} in the run {run_id}. Tries so far: {record.tries}.")
        number = try_number or record.tries
        under_way = record.state in SUSPENDED | {TaskState.RUNNING} and number == record.tries
        to_come = number == 0 and record.state is TaskState.NONE and not run.state.ended
        owed = any(debt.kind == "callback" and debt.ref == ref for debt in run.debts().values())
        page = LogPage("", "", number, complete=not (under_way or to_come or owed))
        return keys.attempts(dag_id, run_id), attempts.try_prefix(task_id or "", map_index, number), page

    def _pieces(self, partition: str, prefix: str, first: str) -> Iterator[tuple[str, bytes]]:
        while rows := self._world.query(partition, prefix + first, prefix + keys.LAST, _ROWS):
            for sort, item in rows:
                yield sort.removeprefix(prefix), self._world.fetch(binary(item, "log")) if "log" in item else b""
            if len(rows) < _ROWS:
                return
            first = f"{rows[-1][0].removeprefix(prefix)}{_NEXT}"

    def _try(self, run: Run, ref: Ref, number: int) -> TaskView:
        record = run.committed(ref)
        if number == record.tries and record.state is not TaskState.NONE:
            return history.task_view(run, ref, record, attempts.load(run, [(ref, record)])[0])
        latest = history.task_view(run, ref, record, None)
        lost = TaskView(latest.task_id, ref[1], TaskState.FAILED, number, latest.max_tries)
        prefix = attempts.try_prefix(latest.task_id, ref[1], number)
        rows = self._world.query(keys.attempts(run.dag_id, run.run_id), prefix, prefix + keys.LAST, 16, reverse=True)
        result = next((binary(item, "result") for _, item in rows if "result" in item), None)
        if result is None:
            return lost
        attempt = unpack(self._world.fetch(result), Attempt)
        return replace(
            lost,
            state=TaskState.FAILED if attempt.state in WAITING else attempt.state,
            started_at=as_date(attempt.started),
            ended_at=as_date(attempt.ended),
            error=attempt.error,
        )


def locate(run: Run, task_id: str, map_index: int) -> Ref:
    if task_id not in run.layout.index:
        raise NotFound(f"The run {run.run_id} of {run.dag_id} has no task {task_id!r}.")
    ref = run.layout.index[task_id], map_index
    if map_index < -1 or not run.plan.exists(ref):
        refs = list(run.plan.instances(ref[0]))
        indexes = f"has the map indexes 0 to {len(refs) - 1}" if refs and refs[0][1] >= 0 else "has no map indexes"
        raise NotFound(f"{task_id} {indexes} in the run {run.run_id}.")
    return ref


def _parse_cursor(cursor: str) -> tuple[str, int]:
    """The first piece to read, and how many of its bytes have been read."""
    sort, _, skip = (cursor or ":0").rpartition(":")
    if not (skip.isascii() and skip.isdigit() and len(cursor) < 100):
        raise BadInput("That is no place in a log. Pass back the cursor that came with the page before.")
    return sort, int(skip)

"""Trying one task on this machine, with no regard for what it depends on, and no record kept."""

import time
from datetime import UTC, datetime

from msgspec.structs import replace

from tidewheel.engine.host import JobHost
from tidewheel.engine.records import Record
from tidewheel.engine.run import Run
from tidewheel.errors import BadInput, NotFound
from tidewheel.local.workbench import Workbench
from tidewheel.model.jobs import Job, Monitor, Outcome
from tidewheel.model.views import RunView, TriggerRequest


class _Reader(JobHost):
    def trigger(self, request: TriggerRequest) -> RunView:
        raise BadInput(f"A task on trial starts no runs, so {request.dag_id} was not triggered. Use `tidewheel run`.")


def attempt(
    bench: Workbench,
    request: TriggerRequest,
    task_id: str,
    map_index: int,
    real: Run | None,
    monitor: Monitor,
    *,
    render_only: bool,
) -> Outcome:
    """With a `real` run, the task has its dates and conf and pulls its values. A sensor waits here."""
    graph = bench.graphs[request.dag_id]
    node = next((node for node in graph.nodes if node.task_id == task_id), None)
    if node is None:
        names = ", ".join(node.task_id for node in graph.nodes[:20])
        raise NotFound(f"{request.dag_id} has no task {task_id!r}. It has: {names}.")
    if (node.width is None) != (map_index < 0):
        raise BadInput(f"{task_id} is mapped, so it needs --map-index." if node.width else f"{task_id} is not mapped.")
    run = real or Run.load(bench.service.world, request.dag_id, bench.trigger(request).run_id)
    job = Job(
        bench.inspection.parsed.code,
        graph.profile.file,
        run.view(),
        run.conf | request.conf,
        task_id,
        map_index,
        max_tries=node.retry.retries,
        since=datetime.now(UTC),
        timeout=node.timeout,
        render_only=render_only,
    )
    with bench.session() as session:
        while True:
            outcome = session.execute(job, _Reader(run, None, Record()), monitor)
            if outcome.suspension is None:
                return outcome
            time.sleep(outcome.suspension.seconds)
            job = replace(job, memo=outcome.suspension.memo, xcoms=outcome.xcoms)

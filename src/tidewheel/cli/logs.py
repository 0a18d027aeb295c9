"""`tidewheel logs`: what a task wrote."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, harmless, note, print_json
from tidewheel.cli.names import DagId, MapIndex, MaybeRun, MaybeTask, find_run
from tidewheel.cli.target import HomePath, Stack, service
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tidewheel.model.views import RunView
    from tidewheel.service.core import Service

_MOST_TASKS = 10


def logs(
    dag_id: DagId,
    run_id: MaybeRun = None,
    task_id: MaybeTask = None,
    map_index: MapIndex = -1,
    try_number: Annotated[int | None, typer.Option("--try", metavar="N", help="[default: the latest]")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing until the try ends.")] = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Print a task's log.

    Without a run, it is the latest. Without a task, it prints the tasks that failed, or else those that have started,
    and then the DAG's own callbacks; with --follow, each task as its turn comes.
    """
    from tidewheel.cli.progress import label

    if task_id is None and (try_number is not None or map_index >= 0):
        raise BadInput("--try and --map-index are about one task. Name it after the run.")
    tidewheel = service(stack, home)
    run = find_run(tidewheel, dag_id, run_id)
    whole = []
    try:
        for name, index in [(task_id, map_index)] if task_id else _chosen(tidewheel, run, follow):
            heading = "" if task_id else f"==> {label(name, index) if name else 'callbacks'} <==\n"
            for text in filter(None, _texts(tidewheel, run, name, index, try_number, follow)):
                if as_json:
                    whole.append(heading + text)
                else:
                    sys.stdout.write(harmless(heading + text))
                    sys.stdout.flush()
                heading = ""
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    if as_json:
        print_json({"run_id": run.run_id, "log": "".join(whole)})


def _chosen(tidewheel: Service, run: RunView, follow: bool) -> Iterator[tuple[str | None, int]]:
    def started() -> dict[tuple[str, int, int], str]:
        tasks = tidewheel.runs.tasks(run.dag_id, run.run_id, details=False)
        return {(task.task_id, task.map_index, task.tries): task.state for task in tasks if task.tries}

    if follow and not run.state.ended:
        shown: set[tuple[str, int, int]] = set()
        over = False
        while not over:
            over = tidewheel.runs.is_over(run.dag_id, run.run_id)
            for fresh in [each for each in started() if each not in shown]:
                shown.add(fresh)
                yield fresh[:2]
            time.sleep(0 if over else 0.5)
    else:
        states = started()
        tries = [each for each, state in states.items() if state == "failed"] or list(states)
        if len(tries) > _MOST_TASKS:
            note(f"These are the last {_MOST_TASKS} of {len(tries):,} tasks. Name a task to see another.")
        yield from (each[:2] for each in tries[-_MOST_TASKS:])
    yield None, -1


def _texts(
    tidewheel: Service, run: RunView, task_id: str | None, map_index: int, try_number: int | None, follow: bool
) -> Iterator[str]:
    if follow and task_id:
        yield from tidewheel.tasks.follow(run.dag_id, run.run_id, task_id, map_index, try_number)
        return
    page = tidewheel.tasks.log(run.dag_id, run.run_id, task_id, map_index, try_number)
    if task_id and not page.try_number:
        note(f"{task_id} has not run. To see why: tidewheel why {run.dag_id} {run.run_id} {task_id}")
    yield page.text
    while page.more:
        page = tidewheel.tasks.log(run.dag_id, run.run_id, task_id, map_index, page.try_number or None, page.cursor)
        yield page.text

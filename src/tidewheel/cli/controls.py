"""`tidewheel clear`, `mark` and `cancel`: changing the course of a run."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidewheel.cli import common
from tidewheel.cli.common import AsJson, DryRun, Yes, console, counted, note, print_json, say
from tidewheel.cli.names import DagId, MaybeRun, Run, TaskIds, find_run, zone_of
from tidewheel.cli.runs import Wait, follow
from tidewheel.cli.target import HomePath, Stack, options_for, service
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.engine.controls import Selection
    from tidewheel.model.views import RunView, TaskView
    from tidewheel.service.core import Service

    Plan = list[tuple[RunView, Selection, list[TaskView]]]

Upstream = Annotated[bool, typer.Option("--upstream", "-u", help="Also every task that these depend on.")]
Downstream = Annotated[bool, typer.Option("--downstream", "-d", help="Also every task that depends on these.")]
OnlyFailed = Annotated[bool, typer.Option("--only-failed", "-f", help="Only tasks that failed, or whose upstream did.")]
MapIndexes = Annotated[list[int] | None, typer.Option("--map-index", metavar="N", help="May be repeated.")]
_MOST_RUNS = 1000
_ROWS = 40


def clear(
    dag_id: DagId,
    run_id: MaybeRun = None,
    task_ids: TaskIds = None,
    regex: Annotated[str | None, typer.Option("--task-regex", "-t", metavar="REGEX", help="Tasks by pattern.")] = None,
    first: Annotated[
        str | None, typer.Option("--from", "--start-date", "-s", metavar="T", help="Every run from this logical date.")
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", "--end-date", "-e", metavar="T", help="Every run up to and including this.")
    ] = None,
    map_indexes: MapIndexes = None,
    upstream: Upstream = False,
    downstream: Downstream = False,
    only_failed: OnlyFailed = False,
    newest: Annotated[bool, typer.Option("--newest", help="Move the run to the code that is live now.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Run tasks again: those named, or all. Any that are running are stopped first."""
    from msgspec.structs import replace

    from tidewheel.engine.controls import Selection

    if (run_id is None) == (first is None and last is None):
        raise BadInput("Name one run (`latest` will do), or a range of them with --from and --to.")
    if wait and run_id is None:
        raise BadInput("--wait shows one run, so it cannot go with --from or --to.")
    tidewheel = service(stack, home, starts_work=not dry_run)
    runs = [find_run(tidewheel, dag_id, run_id)] if run_id else _between(tidewheel, dag_id, first, last)
    common_part = Selection(None, tuple(map_indexes) if map_indexes else None, upstream, downstream, only_failed)
    if run_id:
        _require_instances(tidewheel, runs[0], task_ids, map_indexes)
    plan: Plan = []
    for run in runs:
        named = (*(task_ids or ()), *_matching(tidewheel, run, regex))
        if named or regex is None:
            selection = replace(common_part, task_ids=named or None)
            if tasks := tidewheel.runs.select(dag_id, run.run_id, selection):
                plan.append((run, selection, tasks))
    if not as_json:
        _preview(plan)
        if plan:
            _advise(tidewheel, plan[-1][0], plan[-1][1], plan[-1][2], newest)
    count = sum(len(tasks) for *_, tasks in plan)
    if plan and not dry_run:
        common.confirm(f"Run {counted(count, 'task')} again?", yes)
        for run, selection, _ in plan:
            tidewheel.runs.clear(dag_id, run.run_id, selection, newest=newest)
    if not as_json:
        say(f"{'Would clear' if dry_run else 'Cleared'} {counted(count, 'task')}." if plan else "No task matches.")
    if wait and not dry_run:
        follow(tidewheel, runs[0], options_for(stack, home), as_json)
    elif as_json:
        _print_plan(plan, dry_run)


def _require_instances(tidewheel: Service, run: RunView, task_ids: list[str] | None, indexes: list[int] | None) -> None:
    """A mistyped index would select nothing, and look like success."""
    if indexes:
        tasks = tidewheel.runs.tasks(run.dag_id, run.run_id, details=False)
        there = {task.map_index for task in tasks if not task_ids or task.task_id in task_ids}
        if there and (missing := set(indexes) - there):
            raise BadInput(f"{' or '.join(task_ids or [run.run_id])} has no map index {min(missing)}.")


def _between(tidewheel: Service, dag_id: str, first: str | None, last: str | None) -> list[RunView]:
    zone = zone_of(tidewheel, dag_id)
    bounds = common.parse_time(first, zone) if first else None, common.parse_end(last, zone) if last else None
    if bounds[0] and bounds[1] and bounds[0] > bounds[1]:
        raise BadInput(f"--from {first} is after --to {last}.")
    runs = tidewheel.runs.of(dag_id, _MOST_RUNS + 1, None, *bounds)
    if len(runs) > _MOST_RUNS:
        raise BadInput(f"That is over {_MOST_RUNS:,} runs. Narrow it, or use `tidewheel backfill --reprocess`.")
    return runs[::-1]


def _matching(tidewheel: Service, run: RunView, regex: str | None) -> list[str]:
    if regex is None:
        return []
    try:
        pattern = re.compile(regex)
    except re.error as error:
        raise BadInput(f"--task-regex is not a regular expression: {error}.") from None
    tasks = tidewheel.runs.tasks(run.dag_id, run.run_id, details=False)
    return [task.task_id for task in tasks if pattern.search(task.task_id)]


def _advise(tidewheel: Service, run: RunView, selection: Selection, tasks: list[TaskView], newest: bool) -> None:
    """The two things that most often make a rerun disappoint."""
    from msgspec.structs import replace

    below = tidewheel.runs.select(run.dag_id, run.run_id, replace(selection, downstream=True))
    if blocked := sum(task.state == "upstream_failed" for task in {*below} - {*tasks}):
        note(f"{counted(blocked, 'task')} downstream will stay upstream_failed. To run those too, pass --downstream.")
    if not (newest or tidewheel.code.of(run.dag_id, run.run_id).current):
        note("The DAG folder has changed since this run began, and the run keeps its own code. See --newest.")


def _preview(plan: Plan) -> None:
    from tidewheel.cli.progress import label

    rows = [(run, task) for run, _, tasks in plan for task in tasks]
    listing = common.table("Run", "Task", "Now")
    for run, task in rows[:_ROWS]:
        listing.add_row(run.run_id, label(task.task_id, task.map_index), common.state_text(task.state))
    if len(rows) > _ROWS:
        listing.add_row(f"and {len(rows) - _ROWS:,} more")
    if rows:
        console().print(listing)


def _print_plan(plan: Plan, dry_run: bool) -> None:
    tasks = [
        {"run_id": run.run_id, "task_id": task.task_id, "map_index": task.map_index, "was": task.state}
        for run, _, tasks in plan
        for task in tasks
    ]
    print_json({"dry_run": dry_run, "tasks": tasks})


def mark(
    state: Annotated[Literal["success", "failed", "skipped"], typer.Argument(metavar="success|failed|skipped")],
    dag_id: DagId,
    run_id: Run,
    task_ids: TaskIds = None,
    map_indexes: MapIndexes = None,
    upstream: Upstream = False,
    downstream: Downstream = False,
    only_failed: OnlyFailed = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Settle tasks by hand: those named, or all. Any that are running are stopped, and the run goes on from there."""
    from tidewheel.engine.controls import Selection
    from tidewheel.model.states import TaskState

    tidewheel = service(stack, home, starts_work=not dry_run)
    run = find_run(tidewheel, dag_id, run_id)
    _require_instances(tidewheel, run, task_ids, map_indexes)
    named, indexes = tuple(task_ids) if task_ids else None, tuple(map_indexes) if map_indexes else None
    selection = Selection(named, indexes, upstream, downstream, only_failed)
    tasks = [task for task in tidewheel.runs.select(dag_id, run.run_id, selection) if task.state != state]
    plan: Plan = [(run, selection, tasks)]
    if not as_json:
        _preview(plan)
    if tasks and not dry_run:
        common.confirm(f"Mark {counted(len(tasks), 'task')} as {state}?", yes)
        tidewheel.runs.mark(dag_id, run.run_id, selection, TaskState(state))
    if as_json:
        return _print_plan(plan, dry_run)
    return say(f"{'Would mark' if dry_run else 'Marked'} {counted(len(tasks), 'task')} as {state}.")


def cancel(dag_id: DagId, run_id: Run, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Stop a run. Tasks under way fail, those not started are skipped, and nothing is retried."""
    tidewheel = service(stack, home)
    run = find_run(tidewheel, dag_id, run_id)
    if run.state == "success":
        raise BadInput(f"{run.run_id} has already succeeded. To change that, use `tidewheel mark failed`.")
    told = "had already failed" if run.state.ended else "is cancelled. Its running tasks stop within seconds"
    run = tidewheel.runs.end(dag_id, run.run_id)
    print_json(run) if as_json else say(f"{run.run_id} {told}.")

"""Starting a run, watching it, and asking what holds it up."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli import common
from tidewheel.cli.common import AsJson, Conf, console, note, print_json, say
from tidewheel.cli.names import DagId, MapIndex, MaybeRun, MaybeTask, find_run, zone_of
from tidewheel.cli.target import HomePath, Stack, options_for, service

if TYPE_CHECKING:
    from collections.abc import Iterator

    from tidewheel.model.views import RunView, TaskView
    from tidewheel.service.core import Service
    from tidewheel.service.why import Reason

Wait = Annotated[bool, typer.Option("--wait", "-w", help="Show the run until it ends; exit with 1 if it fails.")]
_QUIET_FOR = 5
"""Seconds without a change, after which the reason is shown."""
_TAIL_LINES = 15


def trigger(
    dag_id: DagId,
    conf: Conf = None,
    date: Annotated[
        str | None,
        typer.Option("--date", "--logical-date", "-l", "--exec-date", "-e", metavar="T", help="[default: now]"),
    ] = None,
    run_id: Annotated[str | None, typer.Option("--run-id", "-r", metavar="ID")] = None,
    wait: Wait = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Start a run, whether or not the DAG is paused."""
    from tidewheel.model.views import TriggerRequest

    run_conf, tidewheel = common.parse_conf(conf), service(stack, home, starts_work=True)
    logical_date = common.parse_time(date, zone_of(tidewheel, dag_id)) if date else None
    run = tidewheel.runs.trigger(TriggerRequest(dag_id, run_id, logical_date, run_conf))
    if not as_json:
        say(f"{run.run_id} is {run.state}.")
    if wait:
        follow(tidewheel, run, options_for(stack, home), as_json)
    elif as_json:
        print_json(run)


def watch(
    dag_id: DagId, run_id: MaybeRun = None, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Show a run, by default the latest, until it ends. Exits with 1 if it fails."""
    tidewheel = service(stack, home)
    follow(tidewheel, find_run(tidewheel, dag_id, run_id), options_for(stack, home), as_json)


def follow(tidewheel: Service, run: RunView, where: str, as_json: bool) -> None:
    import msgspec

    ids = run.dag_id, run.run_id
    try:
        if as_json:
            for _ in _looks(tidewheel, *ids):
                pass
        else:
            (_animate if console().is_terminal else _narrate)(tidewheel, *ids)
    except KeyboardInterrupt:
        note(f"The run carries on. To stop it: tidewheel cancel {run.dag_id} {run.run_id}{where}")
        raise typer.Exit(130) from None
    run, tasks = tidewheel.runs.get(*ids), tidewheel.runs.tasks(*ids)
    if as_json:
        print_json(msgspec.structs.asdict(run) | {"tasks": tasks})
    else:
        _conclude(tidewheel, run, tasks, where)
    raise typer.Exit(run.state != "success")


def _looks(tidewheel: Service, dag_id: str, run_id: str) -> Iterator[tuple[list[TaskView], Reason | None]]:
    """The tasks, again and again until the run is over; and once they have been still for a while, the reason."""
    from tidewheel.service.why import Why

    before, changed, reason, asked = None, time.monotonic(), None, 0.0
    while not tidewheel.runs.is_over(dag_id, run_id):
        tasks, now = tidewheel.runs.tasks(dag_id, run_id, details=False), time.monotonic()
        if tasks != before:
            before, changed, reason = tasks, now, None
        elif now - max(changed, asked) > _QUIET_FOR:
            reason, asked = Why(tidewheel.world).run(dag_id, run_id), now
        yield tasks, reason
        time.sleep(min(0.1 + (now - changed) / 10, 2))


def _animate(tidewheel: Service, dag_id: str, run_id: str) -> None:
    from datetime import UTC, datetime

    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    from tidewheel.cli.progress import label, status_line
    from tidewheel.model.states import SETTLED

    with Live(console=console(), transient=True, auto_refresh=False) as live:
        for tasks, reason in _looks(tidewheel, dag_id, run_id):
            now, room = datetime.now(UTC), max(console().height - 10, 3)
            # Of a run too long for the screen, show the part that is moving.
            first_open = next((n for n, task in enumerate(tasks) if task.state not in SETTLED), len(tasks))
            start = max(min(first_open - 2, len(tasks) - room), 0)
            listing = common.table("Task", "State", "Try", "For")
            for task in tasks[start : start + room]:
                cells = common.state_text(task.state), str(task.tries or ""), common.took(task.started_at, now)
                listing.add_row(label(task.task_id, task.map_index), *cells)
            told = [Text(common.harmless(each.sentence), "dim") for _, each in _flattened(reason)] if reason else []
            live.update(Group(listing, status_line(tasks, now), *told), refresh=True)


def _narrate(tidewheel: Service, dag_id: str, run_id: str) -> None:
    from tidewheel.cli.progress import label

    states: dict[str, str] = {}
    told = None
    for tasks, reason in _looks(tidewheel, dag_id, run_id):
        latest = {label(task.task_id, task.map_index): task.state for task in tasks}
        if news := [f"{name}: {state}" for name, state in latest.items() if states.get(name, "none") != state]:
            say("\n".join(news))
        states.update(latest)
        if reason and reason != told:
            say("\n".join(each.sentence for _, each in _flattened(reason)))
            told = reason


def _conclude(tidewheel: Service, run: RunView, tasks: list[TaskView], where: str) -> None:
    from tidewheel.cli.progress import closing_line, closing_table, label

    console().print(closing_table(tasks, {}))
    failed = next((task for task in tasks if task.state == "failed" and task.tries), None)
    if failed:
        end = tidewheel.tasks.log_end(run.dag_id, run.run_id, failed.task_id, failed.map_index, None, 8192)
        say(f"\nThe end of the log of {label(failed.task_id, failed.map_index)}:", "bold")
        say("\n".join(end.text.split("\n")[-_TAIL_LINES - 1 :]))
    console().print(closing_line(run, tasks))
    if failed:
        say(f"To rerun what failed: tidewheel clear {run.dag_id} {run.run_id} --only-failed{where}", "dim")


def why(
    dag_id: DagId,
    run_id: MaybeRun = None,
    task_id: MaybeTask = None,
    map_index: MapIndex = -1,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Say what a DAG, a run or a task is waiting for, or why it failed."""
    from tidewheel.service.why import Why

    tidewheel = service(stack, home, starts_work=True)
    asking = Why(tidewheel.world)
    if run_id is None:
        reason = asking.dag(dag_id)
    else:
        run_id = find_run(tidewheel, dag_id, run_id).run_id
        reason = asking.task(dag_id, run_id, task_id, map_index) if task_id else asking.run(dag_id, run_id)
    if as_json:
        return print_json(reason)
    where = options_for(stack, home)
    for depth, each in _flattened(reason):
        say("  " * depth + each.sentence, "" if depth else "bold")
        if each.command:
            say(f"{'  ' * depth}  $ {each.command}{where}", "dim")
    return None


def _flattened(reason: Reason, depth: int = 0) -> Iterator[tuple[int, Reason]]:
    yield depth, reason
    for each in reason.because:
        yield from _flattened(each, depth + 1)
    for each in reason.also:
        yield from _flattened(each, depth)

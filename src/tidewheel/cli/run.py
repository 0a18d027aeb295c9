"""`tidewheel run`: run one DAG once, here, and keep nothing."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, Conf, console, parse_conf, parse_time, print_json
from tidewheel.cli.loading import ChosenDag, DagPath, choose, load
from tidewheel.cli.target import HomePath

if TYPE_CHECKING:
    from tidewheel.local.workbench import Workbench
    from tidewheel.model.views import RunView, TaskView, TriggerRequest


def run(
    path: DagPath,
    dag_id: ChosenDag = None,
    date: Annotated[str | None, typer.Option(metavar="T", help="The logical date. [default: now]")] = None,
    conf: Conf = None,
    skip_waits: Annotated[
        bool, typer.Option("--skip-waits", help="Jump the clock over retry delays and sensors' intervals.")
    ] = False,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Run a DAG once on this machine. Exits with 1 if the run fails."""
    logical_date, run_conf = parse_time(date) if date else None, parse_conf(conf)
    with load(path, home, skip_waits=skip_waits) as bench:
        from tidewheel.model.jobs import RETURN_VALUE
        from tidewheel.model.views import TriggerRequest

        request = TriggerRequest(choose(bench, dag_id).profile.dag_id, None, logical_date, run_conf)
        service = bench.service
        view = bench.run(request) if as_json else _run_live(bench, request)
        tasks = service.runs.tasks(view.dag_id, view.run_id)
        rows = service.runs.xcoms(view.dag_id, view.run_id, key=RETURN_VALUE)
    results = {(row.task_id, row.map_index): _result(row.value, exact=as_json) for row in rows}
    if as_json:
        print_json(_document(view, tasks, results))
    else:
        from tidewheel.cli.progress import closing_line, closing_table

        console().print("", closing_table(tasks, results), closing_line(view, tasks), sep="\n")
    raise typer.Exit(view.state != "success")


def _run_live(bench: Workbench, request: TriggerRequest) -> RunView:
    from tidewheel.cli.progress import echo, status_line
    from tidewheel.engine.timing import as_date

    if not console().is_terminal:
        return bench.run(request, echo)
    from rich.live import Live

    service = bench.service
    with Live(console=console(), transient=True, auto_refresh=False) as live:

        def show(run: RunView) -> None:
            tasks = service.runs.tasks(run.dag_id, run.run_id, details=False)
            live.update(status_line(tasks, as_date(service.world.now())), refresh=True)

        return bench.run(request, echo, show)


def _result(text: str, exact: bool) -> str:
    from tidewheel.authoring import xcom

    return json.dumps(xcom.plain(text) if exact else xcom.shown(text), ensure_ascii=False)


def _document(run: RunView, tasks: list[TaskView], results: dict[tuple[str, int], str]) -> dict[str, object]:
    task_fields = ("task_id", "map_index", "state", "tries", "started_at", "ended_at", "error")
    run_fields = ("dag_id", "run_id", "state", "logical_date", "started_at", "ended_at")
    return {name: getattr(run, name) for name in run_fields} | {
        "tasks": [
            {name: getattr(task, name) for name in task_fields}
            | {"return_value": json.loads(results.get((task.task_id, task.map_index), "null"))}
            for task in tasks
        ]
    }

"""`tidewheel dags`: list, trigger, pause and unpause DAGs, and list their runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidewheel.cli import common
from tidewheel.cli.common import AsJson, Conf, DagId, console, counted, harmless, print_json, say, table, when
from tidewheel.cli.target import HomePath, Stack, service

if TYPE_CHECKING:
    from tidewheel.service.views import DagView

app = typer.Typer(help="List, trigger, pause and unpause DAGs.", no_args_is_help=True)


def status_of(dag: DagView) -> str:
    if dag.retired:
        return "retired"
    status = "paused" if dag.paused else "live"
    if dag.due_count:
        status += f", {counted(dag.due_count, 'run')} due"
    return status + (", file broken" if dag.outdated else "")


@app.command("list")
def list_dags(
    retired: Annotated[bool, typer.Option("--all", help="Include DAGs whose files have been deleted.")] = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the DAGs, with their schedules and next runs."""
    dags = service(stack, home).dags
    found = dags.all(retired=retired)
    if as_json:
        return print_json(found)
    listing = table("DAG", "Status", "Schedule", "Next run", "File")
    for dag in found:
        next_run = "" if dag.paused else when(dag.next_run)
        listing.add_row(dag.dag_id, status_of(dag), harmless(dag.schedule), next_run, harmless(dag.file))
    console().print(listing if found else "There are no DAGs yet.")
    if errors := dags.import_errors():
        say(f"{counted(len(errors), 'error')} in the DAG folder: see `tidewheel dags list-import-errors`.", "red")
    return None


@app.command("list-import-errors")
def list_import_errors(stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """List the files that do not load. Exits with 1 if there are any."""
    errors = service(stack, home).dags.import_errors()
    if as_json:
        print_json(errors)
    else:
        say("\n".join(map(common.problem_line, errors)) or "Every file loads.")
    raise typer.Exit(bool(errors))


@app.command()
def trigger(
    dag_id: DagId,
    conf: Conf = None,
    date: Annotated[str | None, typer.Option("--date", "--logical-date", metavar="T", help="[default: now]")] = None,
    run_id: Annotated[str | None, typer.Option("--run-id", "-r", metavar="ID")] = None,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Start a run, whether or not the DAG is paused."""
    from tidewheel.model.views import TriggerRequest

    request = TriggerRequest(dag_id, run_id, common.parse_time(date) if date else None, common.parse_conf(conf))
    run = service(stack, home).runs.trigger(request)
    if as_json:
        print_json(run)
    else:
        say(f"{run.run_id} is {run.state}.")


@app.command()
def pause(dag_id: DagId, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Start no more scheduled or event runs. Runs under way finish, and events wait."""
    dag = service(stack, home).dags.pause(dag_id)
    if as_json:
        print_json(dag)
    else:
        say(f"{dag_id} is paused. Runs under way will finish.")


@app.command()
def unpause(
    dag_id: DagId,
    after: Annotated[
        str | None, typer.Option(metavar="T", help="Go on from the slot after this logical date: Airflow's last run.")
    ] = None,
    skip_missed: Annotated[bool, typer.Option("--skip-missed", help="Run nothing that is due already.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would start.")] = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Let a DAG run by its schedule and events again."""
    cursor = common.parse_time(after) if after else None
    dag = service(stack, home).dags.unpause(dag_id, cursor, skip_missed=skip_missed, dry_run=dry_run)
    if as_json:
        return print_json(dag)
    if dag.due_count:
        effect = f" {counted(dag.due_count, 'run')} due, from the logical date {when(dag.next_logical_date)}."
    else:
        effect = f" The next run is at {when(dag.next_run)}." if dag.next_run else ""
    return say(f"{dag_id} {'would be' if dry_run else 'is'} live.{effect}")


@app.command("list-runs")
def list_runs(
    dag_id: DagId,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many, counting back from the newest.")] = 25,
    state: Annotated[Literal["queued", "running", "success", "failed"] | None, typer.Option()] = None,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List a DAG's runs, the latest logical date first."""
    from tidewheel.model.states import RunState

    runs = service(stack, home).runs.of(dag_id, limit, RunState(state) if state else None)
    if as_json:
        return print_json(runs)
    listing = table("Run", "State", "Logical date", "Started", "Took")
    for run in runs:
        times = when(run.logical_date), when(run.started_at), common.took(run.started_at, run.ended_at)
        listing.add_row(run.run_id, common.state_text(run.state), *times)
    return console().print(listing if runs else f"{dag_id} has no {f'{state} ' if state else ''}runs yet.")

"""`tidewheel dags`: list, trigger, pause and unpause DAGs, and list their runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidewheel.cli import common
from tidewheel.cli.common import AsJson, DryRun, console, counted, print_json, say, table, when
from tidewheel.cli.names import DagId
from tidewheel.cli.runs import trigger
from tidewheel.cli.target import HomePath, Stack, service
from tidewheel.errors import BadInput
from tidewheel.service.wording import listed

if TYPE_CHECKING:
    from datetime import datetime

    from tidewheel.schedule.spec import Schedule
    from tidewheel.service.views import DagView

app = typer.Typer(help="List, show, trigger, pause and unpause DAGs.", no_args_is_help=True)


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
        listing.add_row(dag.dag_id, status_of(dag), dag.schedule, next_run, dag.file)
    console().print(listing if found else "There are no DAGs yet.", crop=False)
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


app.command()(trigger)


@app.command()
def show(dag_id: DagId, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Show a DAG: its schedule, its params, and its tasks with what each depends on."""
    import msgspec

    dags = service(stack, home).dags
    dag, graph = dags.get(dag_id), dags.graph(dag_id)
    upstream = {node.task_id: [graph.nodes[up].task_id for up in node.upstream] for node in graph.nodes}
    if as_json:
        edges = sorted([up, task_id] for task_id, ups in upstream.items() for up in ups)
        shape = {"tasks": list(upstream), "edges": edges, "params": graph.params}
        return print_json(msgspec.structs.asdict(dag) | shape)
    facts = {
        "Status": status_of(dag),
        "Schedule": dag.schedule,
        "Next run": "" if dag.paused else when(dag.next_run),
        "Catchup": ("on" if graph.profile.schedule.catchup else "off") if graph.profile.schedule.timetable else "",
        "File": dag.file,
        "Owners": ", ".join(dag.owners),
        "Tags": ", ".join(dag.tags),
        "Params": ", ".join(f"{name}={_default(schema)}" for name, schema in graph.params.items()),
    }
    say(f"{dag_id}: {dag.description}" if dag.description else dag_id, "bold")
    say("".join(f"{name:<9} {value}\n" for name, value in facts.items() if value))
    listing = table("Task", "Operator", "After", "Notes")
    for node in graph.nodes:
        notes = [
            node.width and "mapped",
            node.rule != "all_success" and node.rule,
            node.retry.retries and f"retries {node.retry.retries}",
            node.pool and f"pool {node.pool}",
            node.depends_on_past and "depends_on_past",
        ]
        listing.add_row(
            node.task_id, node.operator, listed(upstream[node.task_id]), ", ".join(map(str, filter(None, notes)))
        )
    return console().print(listing)


def _default(schema: dict[str, object]) -> str:
    return repr(schema["default"]) if "default" in schema else "***" if schema.get("concealed") else "?"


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
        str | None, typer.Option(metavar="T", help="Go on after this logical date or run id: Airflow's last run.")
    ] = None,
    skip_missed: Annotated[bool, typer.Option("--skip-missed", help="Run nothing that is due already.")] = False,
    dry_run: DryRun = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Let a DAG run by its schedule and events again."""
    dags = service(stack, home, starts_work=not dry_run).dags
    cursor = None if after is None else _last_date(dags.graph(dag_id).profile.schedule, after)
    dag = dags.unpause(dag_id, cursor, skip_missed=skip_missed, dry_run=dry_run)
    if as_json:
        return print_json(dag)
    if dag.due_count:
        effect = f" {counted(dag.due_count, 'run')} due, from the logical date {when(dag.next_logical_date)}."
    else:
        date = f", for the logical date {when(dag.next_logical_date)}" if dag.next_logical_date != dag.next_run else ""
        effect = f" The next run is at {when(dag.next_run)}{date}." if dag.next_run else ""
    return say(f"{dag_id} {'would be' if dry_run else 'is'} live.{effect}")


def _last_date(schedule: Schedule, text: str) -> datetime:
    """Any guess here would repeat or miss a run, so what can be read in two ways is refused."""
    from tidewheel.schedule.slots import count_between

    if schedule.timetable is None:
        raise BadInput("This DAG has no schedule by the clock, so --after has nothing to move.")
    text = text.removeprefix("scheduled__")
    first, last = common.parse_time(text), common.parse_end(text)
    if common.parse_time(text, schedule.timezone) != first:
        raise BadInput(f"{text} could be in UTC or in {schedule.timezone}. Give the last run's id, or add an offset.")
    if first != last and count_between(schedule, first, last) > 1:
        raise BadInput(f"This DAG has several runs on {text}. Give the last run's id, or its date and time.")
    return last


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

"""`tidewheel plan`: what a first upload would find due."""

from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import Annotated

import typer

from tidewheel.cli.common import AsJson, console, counted, parse_time, print_json, say, table, when
from tidewheel.cli.loading import ChosenDag, DagPath, choose, load
from tidewheel.cli.target import HomePath


def plan(
    path: DagPath,
    dag_id: ChosenDag = None,
    now: Annotated[str | None, typer.Option(metavar="T", help="As if it were this time.")] = None,
    count: Annotated[int, typer.Option("-n", min=0, max=100_000, help="How many runs to list.")] = 5,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the runs that uploading a DAG would find due."""
    from tidewheel.schedule.slots import due_count, upcoming
    from tidewheel.schedule.words import convention
    from tidewheel.service.dags import what_starts
    from tidewheel.service.views import PlannedRun

    time = parse_time(now) if now else None
    with load(path, home) as bench:
        profile = choose(bench, dag_id).profile
    time = time or datetime.now(UTC)
    due, slots = due_count(profile.schedule, None, time), list(islice(upcoming(profile.schedule, None, time), count))
    if as_json:
        runs = [PlannedRun.of(slot) for slot in takewhile(lambda slot: slot.run_after <= time, slots)]
        return print_json({"due_count": due, "runs": runs})

    say(f"{profile.dag_id}: {what_starts(profile)}", "bold")
    if slots:
        say(convention(profile.schedule))
        listing = table("Logical date", "Data from", "Data to", "Starts")
        for slot in slots:
            starts = "due now" if slot.run_after <= time else when(slot.run_after)
            listing.add_row(when(slot.logical_date), when(slot.interval_start), when(slot.interval_end), starts)
        console().print(listing)
    paused = bool(due) if profile.paused_at_creation is None else profile.paused_at_creation
    if paused:
        return say(f"It would arrive paused. Unpausing it would start {counted(due, 'run')}.", "yellow")
    return say(f"It would be live at once, and start {counted(due, 'run')}." if due else "It would be live at once.")

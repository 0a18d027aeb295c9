"""`tidewheel check`: load DAG files and say what is wrong with them."""

import typer

from tidewheel.cli.common import AsJson, console, counted, harmless, print_json, problem_line, say, table
from tidewheel.cli.loading import DagPath, load, shown_root
from tidewheel.cli.target import HomePath


def check(path: DagPath, home: HomePath = None, as_json: AsJson = False) -> None:
    """Load DAG files without running them. Exits with 1 if any has an error."""
    with load(path, home) as bench:
        graphs, errors, warnings = bench.graphs.values(), bench.errors, bench.warnings
    if as_json:
        dags = [
            {
                "dag_id": graph.profile.dag_id,
                "file": graph.profile.file,
                "tasks": sorted(node.task_id for node in graph.nodes),
                "edges": sorted(
                    [graph.nodes[up].task_id, node.task_id] for node in graph.nodes for up in node.upstream
                ),
                "airflow_version": graph.profile.airflow_version,
                "catchup": graph.profile.schedule.catchup,
            }
            for graph in graphs
        ]
        print_json({"dags": dags, "errors": errors, "warnings": warnings})
        raise typer.Exit(bool(errors))

    from tidewheel.schedule.words import convention
    from tidewheel.service.dags import what_starts

    listing = table("DAG", "File", "Tasks", "Defaults", "Schedule")
    for graph in graphs:
        profile = graph.profile
        schedule = what_starts(profile) + (f"\n{convention(profile.schedule)}" if profile.schedule.timetable else "")
        defaults = f"Airflow {profile.airflow_version}"
        listing.add_row(profile.dag_id, harmless(profile.file), str(len(graph.nodes)), defaults, harmless(schedule))
    if graphs:
        console().print(listing)
    for label, style, problems in (("warning", "yellow", warnings), ("error", "red", errors)):
        for problem in problems:
            say(f"{label}: {problem_line(problem, shown_root(bench))}", style)
    counts = counted(len(graphs), "DAG"), counted(len(errors), "error"), counted(len(warnings), "warning")
    say(f"{', '.join(counts)}.", "bold red" if errors else "bold")
    raise typer.Exit(bool(errors))

"""`tidewheel logs`: what a task wrote."""

import sys
from typing import Annotated

import typer

from tidewheel.cli.common import AsJson, DagId, RunId, harmless, print_json
from tidewheel.cli.target import HomePath, Stack, service


def logs(
    dag_id: DagId,
    run_id: RunId,
    task_id: Annotated[str | None, typer.Argument(metavar="[TASK_ID]", help="Without it: the DAG's callbacks.")] = None,
    map_index: Annotated[int, typer.Option("--map-index", metavar="N")] = -1,
    try_number: Annotated[int | None, typer.Option("--try", metavar="N", help="[default: the latest]")] = None,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Print the log of one try of a task."""
    pieces = service(stack, home).runs.log(dag_id, run_id, task_id, map_index, try_number)
    if as_json:
        print_json({"log": "".join(piece.text for piece in pieces)})
    else:
        sys.stdout.writelines(harmless(piece.text) for piece in pieces)

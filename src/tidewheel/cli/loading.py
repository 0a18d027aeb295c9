"""What `run`, `check` and `plan` share: the path they load, and how they report what is wrong with it."""

from __future__ import annotations

import signal
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import complain, problem_line
from tidewheel.cli.target import local_home

if TYPE_CHECKING:
    from tidewheel.local.workbench import Workbench
    from tidewheel.model.graph import Graph

DagPath = Annotated[Path, typer.Argument(metavar="PATH", help="A DAG file or a folder of them.", show_default=False)]
ChosenDag = Annotated[str | None, typer.Argument(metavar="[DAG_ID]", help="Needed if PATH has several DAGs.")]


def load(
    path: Path, home: Path | None, *, skip_waits: bool = False, review: bool = False
) -> AbstractContextManager[Workbench]:
    from tidewheel.local import oneshot

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return oneshot.load(path, skip_waits=skip_waits, secrets_from=local_home(home), review=review)


def shown_root(bench: Workbench) -> Path:
    """So that a file and line can be opened from where the command was given."""
    return bench.root.relative_to(Path.cwd()) if bench.root.is_relative_to(Path.cwd()) else bench.root


def choose(bench: Workbench, dag_id: str | None) -> Graph:
    """Errors in other files do not stop a DAG that was named and has loaded."""
    if bench.errors and dag_id not in bench.graphs:
        for error in bench.errors:
            complain(problem_line(error, shown_root(bench)))
        raise typer.Exit(1)
    return bench.choose(dag_id)

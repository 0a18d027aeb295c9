"""How people name DAGs, runs and tasks, and how the shell completes those names."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidewheel.cli.common import parse_end, parse_time
from tidewheel.cli.target import service
from tidewheel.errors import BadInput, NotFound, TidewheelError

if TYPE_CHECKING:
    from tidewheel.model.views import RunView
    from tidewheel.service.core import Service


def _completer(names: Callable[[Service, str], Iterable[str]]) -> Any:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        stack, home, dag_id = (ctx.params.get(name) for name in ("stack", "home", "dag_id"))
        with suppress(TidewheelError):
            found = names(service(stack, Path(home) if home else None), dag_id or "")
            return [name for name in found if name.startswith(incomplete)]
        return []

    return complete


_dags = _completer(lambda tidewheel, _: (dag.dag_id for dag in tidewheel.dags.all()))
_runs = _completer(lambda tidewheel, dag_id: ["latest", *(run.run_id for run in tidewheel.runs.of(dag_id))])
_tasks = _completer(lambda tidewheel, dag_id: (node.task_id for node in tidewheel.dags.graph(dag_id).nodes))
_RUN = "A run id, a logical date or `latest`."

DagId = Annotated[str, typer.Argument(metavar="DAG_ID", show_default=False, autocompletion=_dags)]
Run = Annotated[str, typer.Argument(metavar="RUN", help=_RUN, autocompletion=_runs)]
MaybeRun = Annotated[str | None, typer.Argument(metavar="[RUN]", help=_RUN, autocompletion=_runs)]
TaskId = Annotated[str, typer.Argument(metavar="TASK_ID", autocompletion=_tasks)]
MaybeTask = Annotated[str | None, typer.Argument(metavar="[TASK_ID]", autocompletion=_tasks)]
TaskIds = Annotated[list[str] | None, typer.Argument(metavar="[TASK_ID]...", autocompletion=_tasks)]
MapIndex = Annotated[int, typer.Option("--map-index", metavar="N", show_default=False, help="Of a mapped task.")]


def zone_of(tidewheel: Service, dag_id: str) -> str:
    return tidewheel.dags.graph(dag_id).profile.schedule.timezone


def find_run(tidewheel: Service, dag_id: str, name: str | None) -> RunView:
    """A run by its id, or else by its logical date. A bare day will do if it has one run."""
    zone = zone_of(tidewheel, dag_id)
    try:
        return tidewheel.runs.get(dag_id, name or "latest")
    except NotFound as missing:
        if name in (None, "latest"):
            for run in tidewheel.runs.of(dag_id, 1):
                return run
            raise NotFound(f"{dag_id} has no runs yet. `tidewheel why {dag_id}` says what it is waiting for.") from None
        assert name
        try:
            first = parse_time(name, zone)
        except BadInput:
            raise missing from None
        found = tidewheel.runs.of(dag_id, 4, None, first, parse_end(name, zone))
        if len(found) > 1:
            ids = ", ".join(run.run_id for run in found)
            raise BadInput(f"{dag_id} has several runs for {name}, among them {ids}. Name one by its id.") from None
        if not found:
            raise
        return found[0]

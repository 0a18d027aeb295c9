"""What is open while a DAG file executes: its `with` blocks, and the record that the loader keeps."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple

from tidewheel.authoring.exceptions import DefinitionError

if TYPE_CHECKING:
    from tidewheel.authoring.dag import DAG
    from tidewheel.authoring.edges import Bracket
    from tidewheel.authoring.groups import TaskGroup


class Note(NamedTuple):
    line: int | None
    message: str


@dataclass
class Recording:
    """What one file did while it loaded."""

    path: str
    dags: list[DAG] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
    clock_dates: set[datetime] = field(default_factory=set)
    asset_uris: dict[str, str] = field(default_factory=dict)


dags: list[DAG] = []
groups: list[TaskGroup] = []
brackets: list[Bracket] = []
recording: Recording | None = None


@contextmanager
def record(path: str) -> Iterator[Recording]:
    global recording
    outer, recording = recording, Recording(path)
    # A file may load a DagBag from within a `with DAG` block.
    blocks = dags[:], groups[:], brackets[:]
    del dags[:], groups[:], brackets[:]
    try:
        yield recording
    finally:
        recording = outer
        dags[:], groups[:], brackets[:] = blocks


def current_dag() -> DAG | None:
    return dags[-1] if dags else groups[-1].dag if groups else None


def current_group(dag: DAG | None) -> TaskGroup | None:
    if groups and groups[-1].dag is dag:
        return groups[-1]
    return dag.task_group if dag else None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def line() -> int | None:
    """The line that the file being loaded has reached."""
    if recording is None:
        return None
    return next((frame.f_lineno for frame in _frames() if frame.f_code.co_filename == recording.path), None)


def executing_file() -> str:
    """The file whose top level is executing: the one being loaded, or one that it imports."""
    return next((frame.f_code.co_filename for frame in _frames() if frame.f_code.co_name == "<module>"), "")


def warn(message: str, at: int | None = None) -> None:
    if recording is not None:
        recording.warnings.append(Note(at or line(), message))


def refuse(dag: DAG | None, error: DefinitionError | str) -> None:
    """Reject one DAG. Under the loader the file carries on, so that its other DAGs and other mistakes are found."""
    if recording is None or dag is None:
        raise DefinitionError(error) if isinstance(error, str) else error
    dag.refusals.append(Note(line(), str(error)))


def suggestion(name: str, known: Iterable[str], otherwise: str, cutoff: float = 0.7) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise

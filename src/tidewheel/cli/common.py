"""Options, parsing and printing that commands share."""

from __future__ import annotations

import json
import math
import os
import re
import sys
from datetime import UTC, date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tidewheel.errors import BadInput
from tidewheel.service.wording import counted as counted
from tidewheel.service.wording import when as when

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from tidewheel.model.graph import Problem

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show what would be done.")]
Conf = Annotated[str | None, typer.Option("--conf", "-c", metavar="JSON", help="The run's conf, or @FILE to read it.")]
DASHED_VALUES = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
"""For a command whose argument may start with a dash, as -1 does."""

_ESCAPES = re.compile(r"\x1b\[[0-9;]*m|\r(?=\n)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
STYLES = {
    "success": "green",
    "failed": "bold red",
    "upstream_failed": "dark_orange",
    "skipped": "magenta",
    "running": "cyan",
    "up_for_retry": "yellow",
    "up_for_reschedule": "blue",
    "deferred": "blue",
    "queued": "dim",
    "none": "dim",
}


def harmless(text: str) -> str:
    """Text that can do nothing to a terminal: colours are dropped, and other control characters are spelled out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], _ESCAPES.sub("", text))


@cache
def console(stderr: bool = False) -> Console:
    from rich.console import Console

    # In a pipe nothing is wrapped or cut, so that ids can be copied and searched for.
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 4096)


def say(text: str, style: str = "") -> None:
    console().print(harmless(text), style=style, soft_wrap=True)


def print_value(text: str) -> None:
    """A stored value: exact in a pipe, where a script reads it, and harmless on a terminal."""
    print(harmless(text) if sys.stdout.isatty() else text)


def note(text: str) -> None:
    """For a person, beside the output that a script may be reading."""
    typer.echo(harmless(text), err=True)


def complain(text: str) -> None:
    typer.secho(f"Error: {harmless(text)}", fg="red", err=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and not os.environ.get("CI")


def require_consent(to: str, yes: bool) -> None:
    if not (yes or can_ask()):
        raise BadInput(f"{to} Nothing was changed, since there is no terminal to ask on. Pass --yes.")


def confirm(question: str, yes: bool = False) -> None:
    require_consent(question, yes)
    if not yes:
        typer.confirm(harmless(question), abort=True, err=True)


def table(*headers: str) -> Table:
    from tidewheel.cli.tables import Listing

    return Listing(*headers)


def state_text(state: str) -> Text:
    from rich.text import Text

    return Text(state, STYLES.get(state, ""))


def print_json(value: object) -> None:
    import msgspec

    plain = msgspec.to_builtins(value, builtin_types=(datetime,))
    print(json.dumps(plain, default=datetime.isoformat, indent=2 if sys.stdout.isatty() else None))


def problem_line(problem: Problem, root: Path | None = None) -> str:
    file = root / problem.file if root else problem.file
    return f"{file}{f':{problem.line}' if problem.line else ''}: {problem.message}"


def took(start: datetime | None, end: datetime | None) -> str:
    if start is None or end is None:
        return ""
    seconds = (end - start).total_seconds()
    if seconds < 60:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    return str(timedelta(seconds=round(seconds)))


def parse_time(text: str, zone: str = "UTC") -> datetime:
    """Without an offset a time is in `zone`, never in the machine's."""
    from tidewheel.schedule import zones

    try:
        time = datetime.fromisoformat(text.strip())
        return (time if time.tzinfo else time.replace(tzinfo=zones.zone(zone))).astimezone(UTC)
    except (ValueError, OverflowError):
        raise BadInput(f"{text!r} is not a time. Write it as 2026-03-01 or 2026-03-01T02:30:00+01:00.") from None


def is_day(text: str) -> bool:
    return len(text.strip()) <= len("2026-03-01")


def parse_end(text: str, zone: str = "UTC") -> datetime:
    """The end of a range. A bare day is included whole."""
    time = parse_time(text, zone)
    if not is_day(text) or time.year == 9999:
        return time
    return parse_time(str(date.fromisoformat(text.strip()) + timedelta(days=1)), zone) - timedelta(microseconds=1)


def read_json(path: Path) -> Any:
    try:
        return parse_json(path.read_bytes(), str(path))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}.") from None


def parse_json(text: str | bytes, what: str) -> Any:
    def refuse(name: str) -> None:
        raise ValueError(f"{name} is not a JSON value")

    def finite(digits: str) -> float:
        if math.isinf(number := float(digits)):
            raise ValueError(f"{digits} is too large")
        return number

    try:
        return json.loads(text, parse_constant=refuse, parse_float=finite)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{what} is not valid JSON: {error}.") from None


def parse_conf(text: str | None) -> dict[str, Any]:
    conf = {} if text is None else read_json(Path(text[1:])) if text.startswith("@") else parse_json(text, "--conf")
    if not isinstance(conf, dict):
        raise BadInput("""--conf must be a JSON object, such as '{"region": "eu"}'.""")
    return conf

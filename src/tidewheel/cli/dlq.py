"""`tidewheel dlq`: the messages that kept failing."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, console, counted, harmless, print_json, say, table, when
from tidewheel.cli.target import HomePath, Stack, reach
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.service.deadletters import DeadLetters

app = typer.Typer(help="See why messages were set aside, and send them again.", no_args_is_help=True)
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", show_default=False)]
Every = Annotated[bool, typer.Option("--all", help="Every dead letter.")]


def _letters(stack: str | None, home: Path | None) -> DeadLetters:
    from tidewheel.engine.world import World
    from tidewheel.service.deadletters import DeadLetters

    target = reach(stack, home)
    return DeadLetters(World(target.ports), target.dead_letters)


def _chosen(ids: list[str] | None, every: bool) -> list[str] | None:
    if bool(ids) == every:
        raise BadInput("Give either the ids from `tidewheel dlq list`, or --all.")
    return ids or None


@app.command("list")
def list_letters(
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="Show at most this many.")] = 1000,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """List the dead letters, the oldest first."""
    letters = _letters(stack, home).all(limit)
    if len(letters) == limit:
        typer.echo(f"There may be more than these {limit:,}. Raise --limit to see them.", err=True)
    if as_json:
        return print_json(letters)
    listing = table("Id", "Time", "About", "Cause")
    for letter in letters:
        cells = letter.id, when(letter.at), letter.about, letter.cause.partition("\n")[0]
        listing.add_row(*map(harmless, cells))
    return console().print(listing if letters else "There are no dead letters.")


@app.command()
def show(
    letter_id: Annotated[str, typer.Argument(metavar="ID")],
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Show a dead letter's cause and content."""
    letter = _letters(stack, home).get(letter_id)
    if as_json:
        return print_json(letter)
    say(f"About  {letter.about}\nQueue  {letter.queue}\nTime   {when(letter.at)}\nCause  {letter.cause}\n")
    return say(json.dumps(letter.body, indent=2, ensure_ascii=False))


@app.command()
def redrive(
    ids: Ids = None, every: Every = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Send dead letters again, once each. One that fails again comes back here."""
    chosen = _chosen(ids, every)
    done = [letter.id for letter in _letters(stack, home).redrive(chosen)]
    print_json({"redriven": done}) if as_json else say(f"Sent {counted(len(done), 'dead letter')} again.")


@app.command()
def discard(
    ids: Ids = None, every: Every = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Delete dead letters for good."""
    chosen = _chosen(ids, every)
    done = [letter.id for letter in _letters(stack, home).discard(chosen)]
    print_json({"discarded": done}) if as_json else say(f"Deleted {counted(len(done), 'dead letter')}.")

"""`tidewheel variables`: named text that DAGs read."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tidewheel.cli import files
from tidewheel.cli.common import DASHED_VALUES, AsJson, print_json, print_value, say
from tidewheel.cli.files import InFile, OutFile, Reveal
from tidewheel.cli.target import HomePath, Stack, reach
from tidewheel.errors import BadInput, Conflict

if TYPE_CHECKING:
    from tidewheel.service.secrets import Variables

app = typer.Typer(help="Set, import and export Variables.", no_args_is_help=True)
Key = Annotated[str, typer.Argument(metavar="KEY", show_default=False)]


def _variables(stack: str | None, home: Path | None) -> Variables:
    from tidewheel.engine.world import World
    from tidewheel.service.secrets import Variables

    target = reach(stack, home)
    return Variables(World(target.ports), target.vault)


@app.command("list")
def list_variables(stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """List the keys, without their values."""
    keys = _variables(stack, home).names()
    print_json([{"key": key} for key in keys]) if as_json else say("\n".join(keys) or "There are no variables.")


@app.command()
def get(key: Key, reveal: Reveal = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Print a value. One that looks like a secret needs --reveal."""
    variable = _variables(stack, home).get(key, reveal=reveal)
    if as_json:
        print_json(variable)
    elif variable.hidden:
        # Printing stars would hand them to a script as if they were the value.
        raise BadInput(f"{key} holds a secret. To print it, pass --reveal.")
    else:
        print_value(variable.value)


@app.command("set", context_settings=DASHED_VALUES)
def set_variable(
    key: Key,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="- reads standard input.")],
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Create or change a variable. The value is stored as it is written, JSON too."""
    _variables(stack, home).set(key, files.or_input(value))
    print_json({"key": key}) if as_json else say(f"{key} is set.")


@app.command()
def delete(key: Key, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Delete a variable."""
    _variables(stack, home).delete(key)
    print_json({"deleted": key}) if as_json else say(f"{key} is deleted.")


@app.command("import")
def import_variables(
    file: InFile,
    existing: Annotated[
        Literal["overwrite", "skip", "fail"],
        typer.Option("--action-on-existing-key", "-a", help="What to do with keys that are set already."),
    ] = "overwrite",
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Set the variables in a file, such as one from `airflow variables export`."""
    entries, variables = files.read_entries(file), _variables(stack, home)
    if existing == "fail" and (taken := sorted(entries.keys() & variables.names())):
        raise Conflict(f"Nothing was imported, since these are set already: {', '.join(taken)}.")
    files.report_import(variables.import_(entries, overwrite=existing != "skip"), "variable", as_json)


@app.command()
def export(
    file: OutFile, reveal: Reveal = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Write every variable to a file that Airflow can import too."""
    files.write_entries(file, _variables(stack, home).export(), "variable", reveal, as_json)

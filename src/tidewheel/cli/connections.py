"""`tidewheel connections`: how tasks reach other systems."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli import files
from tidewheel.cli.common import AsJson, console, print_json, say, table
from tidewheel.cli.files import InFile, OutFile, Reveal
from tidewheel.cli.target import HomePath, Stack, reach
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.service.secrets import Connections

app = typer.Typer(help="Add, import and export Connections.", no_args_is_help=True)
ConnId = Annotated[str, typer.Argument(metavar="CONN_ID", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a connection that exists.")]
Field = Annotated[str | None, typer.Option(metavar="TEXT")]
Secret = Annotated[str | None, typer.Option(metavar="TEXT", help="- reads standard input.")]


def _connections(stack: str | None, home: Path | None) -> Connections:
    from tidewheel.engine.world import World
    from tidewheel.service.secrets import Connections

    target = reach(stack, home)
    return Connections(World(target.ports), target.vault)


@app.command("list")
def list_connections(stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """List the connections, without their secrets."""
    found = _connections(stack, home).all()
    if as_json:
        return print_json(found)
    listing = table("Connection", "Type", "Host", "Port", "Schema", "Login", "Description")
    for each in found:
        cells = each.conn_id, each.conn_type, each.host, each.port, each.schema, each.login, each.description
        listing.add_row(*(str(cell or "") for cell in cells))
    return console().print(listing if found else "There are no connections.")


@app.command()
def get(
    conn_id: ConnId, reveal: Reveal = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Show a connection. Its password and extras need --reveal."""
    connection = _connections(stack, home).get(conn_id, reveal=reveal)
    if as_json:
        return print_json(connection)
    for field in connection.__struct_fields__:
        if (value := getattr(connection, field)) is not None:
            say(f"{field:<12} {json.dumps(value) if isinstance(value, dict) else value}")
    return None


@app.command()
def add(
    conn_id: ConnId,
    conn_uri: Secret = None,
    conn_json: Secret = None,
    conn_type: Field = None,
    conn_host: Field = None,
    conn_port: Annotated[int | None, typer.Option(metavar="N")] = None,
    conn_schema: Field = None,
    conn_login: Field = None,
    conn_password: Secret = None,
    conn_extra: Secret = None,
    conn_description: Field = None,
    overwrite: Overwrite = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Add a connection from a URI, from JSON, or field by field."""
    fields = {
        "conn_type": conn_type,
        "host": conn_host,
        "port": conn_port,
        "schema": conn_schema,
        "login": conn_login,
        "password": files.or_input(conn_password),
        "extra": files.or_input(conn_extra),
        "description": conn_description,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    forms = [form for form in (files.or_input(conn_uri), files.or_input(conn_json), given) if form]
    if len(forms) != 1 or (given and not conn_type):
        raise BadInput("Give one of --conn-uri, --conn-json, or --conn-type with the other fields.")
    connections = _connections(stack, home)
    connections.set(conn_id, forms[0], overwrite=overwrite)
    print_json(connections.get(conn_id)) if as_json else say(f"{conn_id} is set.")


@app.command()
def delete(conn_id: ConnId, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Delete a connection."""
    _connections(stack, home).delete(conn_id)
    print_json({"deleted": conn_id}) if as_json else say(f"{conn_id} is deleted.")


@app.command("import")
def import_connections(
    file: InFile, overwrite: Overwrite = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Add the connections in a file, such as one from `airflow connections export`."""
    entries = files.read_entries(file)
    files.report_import(_connections(stack, home).import_(entries, overwrite=overwrite), "connection", as_json)


@app.command()
def export(
    file: OutFile, reveal: Reveal = False, stack: Stack = None, home: HomePath = None, as_json: AsJson = False
) -> None:
    """Write every connection to a file that Airflow can import too."""
    files.write_entries(file, _connections(stack, home).export(), "connection", reveal, as_json)

"""`tidewheel pools`: limits on tasks that span DAGs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import DASHED_VALUES, AsJson, console, print_json, say, table
from tidewheel.cli.files import InFile, OutFile, read_entries, write_entries
from tidewheel.cli.target import HomePath, Stack, service
from tidewheel.errors import BadInput

if TYPE_CHECKING:
    from tidewheel.service.views import PoolView

app = typer.Typer(help="Limit how many tasks use something at once.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME")]


def _show(pools: Sequence[PoolView]) -> None:
    listing = table("Pool", "Slots", "Used", "Waiting", "Description")
    for pool in pools:
        slots = "not set" if pool.slots is None else "no limit" if pool.slots < 0 else str(pool.slots)
        waiting = "yes" if pool.waiting else ""
        listing.add_row(pool.name, slots, str(pool.used), waiting, pool.description or "")
    console().print(listing if pools else "There are no pools.")


@app.command("list")
def list_pools(stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """List the pools that have been set or that DAGs name."""
    pools = service(stack, home).pools.all()
    print_json(pools) if as_json else _show(pools)


@app.command()
def get(name: Name, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Show one pool."""
    pool = service(stack, home).pools.get(name)
    print_json(pool) if as_json else _show([pool])


@app.command("set", context_settings=DASHED_VALUES)
def set_pool(
    name: Name,
    slots: Annotated[int, typer.Argument(metavar="SLOTS", help="0 holds every task; -1 is no limit.")],
    description: Annotated[str | None, typer.Argument(metavar="[DESCRIPTION]")] = None,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Create a pool or change its size."""
    pool = service(stack, home).pools.set(name, slots, description)
    print_json(pool) if as_json else _show([pool])


@app.command()
def delete(name: Name, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Forget a pool's size. Tasks that still name it run one at a time."""
    service(stack, home).pools.delete(name)
    print_json({"deleted": name}) if as_json else say(f"{name} is deleted.")


@app.command("import")
def import_pools(file: InFile, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Set the pools in a file from `airflow pools export`. default_pool is passed over."""
    import msgspec

    class Exported(msgspec.Struct):
        slots: int
        description: str | None = None

    try:
        exported = msgspec.convert(read_entries(file), dict[str, Exported], strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{file} is not a file from `airflow pools export`: {error}.") from None
    target = service(stack, home).pools
    pools = [
        target.set(name, pool.slots, pool.description) for name, pool in exported.items() if name != "default_pool"
    ]
    print_json(pools) if as_json else _show(pools)


@app.command()
def export(file: OutFile, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Write the pools that have a size to a file that Airflow can import too."""
    pools = [pool for pool in service(stack, home).pools.all() if pool.slots is not None]
    entries = {pool.name: {"slots": pool.slots, "description": pool.description or ""} for pool in pools}
    write_entries(file, entries, "pool", True, as_json)

"""`tidewheel webhooks`: a hook is on while it has a secret."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, console, harmless, print_json, say, table
from tidewheel.cli.target import HomePath, Stack, reach

if TYPE_CHECKING:
    from tidewheel.service.webhooks import Webhooks

app = typer.Typer(help="Switch webhooks on and off.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME")]


def _hooks(stack: str | None, home: Path | None) -> tuple[Webhooks, str | None]:
    """With the address that a hook's name is added to, if one is known."""
    from tidewheel.engine.world import World
    from tidewheel.service.webhooks import Webhooks

    target = reach(stack, home)
    return Webhooks(World(target.ports), target.vault), getattr(target, "outputs", {}).get("WebhooksUrl")


@app.command()
def create(
    name: Name,
    secret_file: Annotated[
        typer.FileBinaryRead | None, typer.Option(metavar="FILE", help="Use the secret in this file, or - for stdin.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Change the secret of a hook that has one.")] = False,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Give a hook a secret, and print it."""
    hooks, base = _hooks(stack, home)
    given = secret_file.read().decode("utf-8-sig", "replace").strip() if secret_file else None
    secret, url = hooks.create(name, given, replace=replace), base and f"{base}{name}"
    if as_json:
        return print_json({"name": name, "url": url, "secret": secret})
    if url:
        say(f"URL     {url}")
    elif stack:
        say("The stack takes no calls until it is deployed with -c webhooks=true.", "yellow")
    else:
        say(f"URL     http://127.0.0.1:PORT/hooks/{name}, under `tidewheel dev --webhook-port PORT`")
    return None if given else say(f"Secret  {secret}")


@app.command("list")
def list_hooks(stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """List the hooks that have a secret, and the DAGs that listen."""
    hooks, base = _hooks(stack, home)
    found = hooks.all()
    if as_json:
        return print_json([{"name": name, "url": base and f"{base}{name}", "dags": found[name]} for name in found])
    listing = table("Hook", "DAGs", "URL")
    for name, dag_ids in found.items():
        listing.add_row(harmless(name), ", ".join(dag_ids) or "none", harmless(f"{base or '/hooks/'}{name}"))
    return console().print(listing if found else "No hook has a secret.")


@app.command()
def delete(name: Name, stack: Stack = None, home: HomePath = None, as_json: AsJson = False) -> None:
    """Delete a hook's secret, so that calls to it are refused."""
    _hooks(stack, home)[0].delete(name)
    print_json({"deleted": name}) if as_json else say(f"{name} is off.")

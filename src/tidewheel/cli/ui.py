"""`tidewheel ui`: the web console and the REST API, on this machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import AsJson, print_json, say
from tidewheel.cli.target import HomePath, Stack, actor, reach

if TYPE_CHECKING:
    from tidewheel.local.home import Home
    from tidewheel.state.deployment import Deployment
    from tidewheel.ui.server import Console

Port = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="N", help="The console's port. [default: 8080, or any if that is taken]"),
]


def ui(
    port: Port = None,
    browser: Annotated[bool, typer.Option("--open/--no-open", help="Open the console in a browser.")] = True,
    stack: Stack = None,
    home: HomePath = None,
    as_json: AsJson = False,
) -> None:
    """Serve the web console and the REST API on this machine, with your own credentials."""
    import signal
    import sys
    import webbrowser

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with console(reach(stack, home), stack or "local", port, quiet=as_json) as served, suppress(KeyboardInterrupt):
        if as_json:
            print_json({"url": served.url, "token": served.guard.token})
            sys.stdout.flush()
        elif browser and sys.stdout.isatty():
            webbrowser.open(f"{served.url}/#token={served.guard.ticket()}")
        while True:
            signal.pause()


@contextmanager
def console(target: Home | Deployment, name: str, port: int | None, *, quiet: bool = False) -> Iterator[Console]:
    from tidewheel.api.wire import Backend
    from tidewheel.local.home import Home
    from tidewheel.service.core import Service
    from tidewheel.ui import server

    token = server.token_for(target.path if isinstance(target, Home) else None)
    backend = Backend(Service(target.ports, actor(target)), target.vault)
    with server.serving(backend, target.dead_letters, name, token, port) as served:
        if not quiet:
            say(f"Console {served.link}", "bold")
        yield served

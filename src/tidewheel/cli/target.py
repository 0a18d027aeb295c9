"""Which Tidewheel a command acts on: a deployed stack, or the home of `tidewheel dev`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidewheel.cli.common import note
from tidewheel.errors import BadInput, NotFound

if TYPE_CHECKING:
    from tidewheel.local.home import Home
    from tidewheel.service.core import Service
    from tidewheel.state.deployment import Deployment

Stack = Annotated[
    str | None, typer.Option("--stack", metavar="NAME", envvar="TIDEWHEEL_STACK", help="Act on this deployed stack.")
]
HomePath = Annotated[
    Path | None,
    typer.Option(
        "--home", metavar="DIR", envvar="TIDEWHEEL_HOME", help="The state of `tidewheel dev`. [default: ./.tidewheel]"
    ),
]


def local_home(home: Path | None) -> Path | None:
    from tidewheel.local.home import nearest

    if home is not None and not home.is_dir():
        raise NotFound(f"There is no folder {home}. `tidewheel dev --home {home}` creates it.")
    return home or nearest(Path.cwd())


def reach(stack: str | None, home: Path | None) -> Home | Deployment:
    if stack:
        from tidewheel.state.deployment import connect

        return connect(stack)
    from tidewheel.local.home import Home

    if path := local_home(home):
        return Home(path)
    raise BadInput(
        "Say what to act on: --stack NAME for a deployment, or run this in a folder where `tidewheel init` or "
        "`tidewheel dev` has been run (or --home)."
    )


def service(stack: str | None, home: Path | None, *, starts_work: bool = False) -> Service:
    from tidewheel.service.core import Service

    target = reach(stack, home)
    if starts_work and not is_running(target):
        note("`tidewheel dev` is not running, so nothing moves until it is started.")
    return Service(target.ports, lambda: actor(target))


def options_for(stack: str | None, home: Path | None) -> str:
    """What a suggested command must end with, to act on the same Tidewheel."""
    import shlex

    return f" --stack {shlex.quote(stack)}" if stack else f" --home {shlex.quote(str(home))}" if home else ""


def actor(target: Home | Deployment) -> str:
    import getpass

    from tidewheel.local.home import Home

    if not isinstance(target, Home):
        return str(target.clients.call("sts", "get_caller_identity")["Arn"])
    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container's user often has no name.
        return "unknown"


def dev_folders(target: Home | Deployment) -> tuple[Path, Path] | None:
    """The DAG folder and the inbox that `tidewheel dev` last served."""
    from tidewheel.local.home import FOLDERS

    item = target.ports.store.get(FOLDERS)
    return (Path(str(item["dags"])), Path(str(item["inbox"]))) if item else None


def is_running(target: Home | Deployment) -> bool:
    from tidewheel.local.home import Home

    if not isinstance(target, Home):
        return True
    try:
        with target.serving():
            return False
    except BadInput:
        return True

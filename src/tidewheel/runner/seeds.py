"""Starting a zygote's process. This module imports little, so that a command can do so before anything else."""

import json
import os
import socket
import subprocess
import sys

from tidewheel.runner.installed import search_path

_BOOT = """
import gc, json, sys
gc.disable()
path, descriptor = json.loads(sys.argv.pop())
sys.path[:] = path or sys.path
from tidewheel.runner.child.main import main
main(descriptor)
"""


class Seed:
    """A process that imports what every task needs, and then waits to be adopted. It ends when its socket closes."""

    def __init__(self, python: str, path: list[str] | None, changes: dict[str, str | None]) -> None:
        self.environ = dict(os.environ)
        if sys.platform == "darwin":
            # Otherwise Objective-C aborts a forked child that so much as looks up the proxy settings.
            changes = changes | {"OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}
        self.channel, far_end = socket.socketpair()
        with far_end:
            self.process = subprocess.Popen(
                # UTF-8 whatever the locale, as on Lambda.
                [python, "-u", "-P", "-Xutf8", "-c", _BOOT, json.dumps([path, far_end.fileno()])],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                env={name: value for name, value in (self.environ | changes).items() if value is not None},
                start_new_session=True,  # So that it survives whatever ends our group, and cleans up after it.
            )


_sown: list[Seed] = []


def sow() -> None:
    """Start the process that the first runner will ask for, so that it warms up while we import."""
    _sown.append(plain())


def plain() -> Seed:
    """One without the requirements of any folder."""
    return _sown.pop() if _sown else Seed(sys.executable, search_path(), {})

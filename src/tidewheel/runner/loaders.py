"""Having a fresh process execute a DAG file, within the time that the folder's settings allow."""

import math
import time
from contextlib import ExitStack
from typing import NamedTuple

from tidewheel.runner import wire
from tidewheel.runner.bundles import Unpacked
from tidewheel.runner.processes import Child
from tidewheel.runner.watch import Interrupted, Overdue, Watch
from tidewheel.runner.zygotes import Zygote


class Site(NamedTuple):
    """A bundle on disk, and the zygote that has its requirements."""

    bundle: Unpacked
    settings: str
    zygote: Zygote

    def fork(self) -> Child:
        return self.zygote.fork(self.settings)

    def warm(self, modules: tuple[str, ...]) -> None:
        if modules:
            self.zygote.warm(self.bundle, self.settings, modules)


class SlowImport(Interrupted):
    pass


def load(
    site: Site, file: str, watch: Watch, stack: ExitStack, *, purpose: wire.Purpose = "run", deadline: float = math.inf
) -> tuple[Child, wire.Loaded]:
    """The loader lives until the stack is closed."""
    place = stack.enter_context(site.zygote.place())
    child = site.fork()
    stack.callback(child.close)
    allowed = wire.IMPORT_TIMEOUT
    try:
        watch.start(child, wire.Load(site.bundle.folder, file, place, site.zygote.environ(), purpose), deadline)
        began = time.monotonic()
        while not isinstance(message := watch.message(child, min(deadline, began + allowed)), wire.Loaded):
            if isinstance(message, wire.Allow):
                allowed = message.seconds if message.seconds > 0 else math.inf
    except Overdue:
        watch.show_stack(child)
        if time.monotonic() >= deadline:
            raise
        raise SlowImport(f"did not finish loading within {allowed:g} s") from None
    finally:
        watch.drain(child)
    site.warm(message.imported)
    return child, message

"""Hands a claimed turn over to a container, for a task that is too long for a function.

The worker claims as usual, launches, and leaves the claim on a long lease. The container swaps the claim's token for
its own before it runs anything, so of two containers, or of one that is late and repair, only one goes on.
"""

from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from tidewheel.engine import attempts
from tidewheel.engine.draft import Draft
from tidewheel.engine.messages import Adopt
from tidewheel.engine.records import Record, Ref
from tidewheel.engine.run import LANE, Run
from tidewheel.engine.timing import GRACE, LEASE, STARTUP
from tidewheel.errors import Unavailable
from tidewheel.model.graph import Container


class Launcher(Protocol):
    def launch(self, message: Adopt, size: Container) -> str:
        """Start a container that gives the message to a `Worker`, and return its name.

        Calls with the same `message.token` start one container between them. `Unavailable` means that the call may
        be repeated; any other `TidewheelError` fails the try.
        """


def hand_over(run: Run, launcher: Launcher, ref: Ref, before: Record, until: int) -> None:
    world, claim, size = run.world, run.committed(ref), run.layout.nodes[ref[0]].container
    assert size
    message = Adopt(run.dag_id, run.run_id, ref, claim.token, before)
    name = world.retry(lambda: launcher.launch(message, size), min(until, claim.lease))
    while run.committed(ref) == claim:
        draft = Draft(run, world.now())
        draft.put(ref, replace(claim, lease=draft.now + STARTUP, launched=True))
        draft.commit(until)
    with suppress(Unavailable):
        note = f"This try runs in the container {name}.\n"
        attempts.save_log(world, attempts.part_key(run, ref, claim, attempts.LAUNCH_LOG), note.encode())


def adopt(run: Run, message: Adopt) -> bool:
    """Take the claim over, if it is still there to take."""
    world, ref, token = run.world, message.task, run.world.token()
    while (claim := run.committed(ref)).token == message.token:
        draft = Draft(run, world.now())
        draft.change[f"{LANE}{claim.lane}"] = token
        draft.put(ref, replace(claim, token=token, at=draft.now, lease=draft.now + LEASE, launched=False))
        draft.due_by(draft.now + GRACE)
        draft.commit(draft.now + LEASE)
    return claim.token == token

"""Finds every process that a job started, including those that left its process group.

Each child carries a number in a resource limit that Linux has long ignored. It is inherited through fork, exec, setsid
and an emptied environment, and needs no privilege, as a cgroup does, nor `prctl`, which a sandbox may refuse.
macOS cannot read another process's limits, so there the process group is all that we have.
"""

import os
import resource
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

_RLIMIT_LOCKS = 10
_FEW = 64
FAMILY = 2**32
"""How many consecutive marks belong to one zygote."""


def new_family() -> range:
    first = (2**29 + int.from_bytes(os.urandom(4)) % 2**29) * FAMILY
    return range(first, first + FAMILY)


def wear(mark: int) -> None:
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            resource.setrlimit(_RLIMIT_LOCKS, (mark, resource.RLIM_INFINITY))


def signal_group(leader: int, number: int) -> None:
    # macOS refuses, rather than misses, a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def _candidates(after: int | None) -> Iterable[int]:
    """Ids are given out in order, so after a short task a handful need a look, and not the machine's every process."""
    with suppress(OSError), open("/proc/sys/kernel/ns_last_pid", "rb", buffering=0) as latest:
        if after is not None and 0 <= (last := int(latest.read(16))) - after < _FEW:
            return range(after + 1, last + 1)
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def signal_marked(marks: range, number: int, spared: set[int], after: int | None = None) -> set[int]:
    """Signal each process that has one of the marks, and return their ids."""
    found = set()
    if sys.platform == "linux":
        for pid in _candidates(after):
            if pid not in spared:
                try:
                    if resource.prlimit(pid, _RLIMIT_LOCKS)[0] in marks:
                        os.kill(pid, number)
                        found.add(pid)
                except OSError:  # It has gone, or is another user's.
                    pass
    return found


def kill_marked(marks: range, dead: set[int], after: int | None = None) -> None:
    """Look again after each find, since a process may have forked before the signal reached it.

    `after` is the id of their ancestor, if that is too young for ids to have wrapped around since.
    """
    while found := signal_marked(marks, signal.SIGKILL, dead, after):
        dead = dead | found

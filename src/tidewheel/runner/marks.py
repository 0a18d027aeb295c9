"""Finds every process that a job started, including those that left its process group.

Each child carries a number in a resource limit that Linux has long ignored. It is inherited through fork, exec, setsid
and an emptied environment, and needs no privilege, as a cgroup does, nor `prctl`, which a sandbox may refuse.
macOS cannot read another process's limits, so there the process group is all that we have.
"""

import os
import resource
import signal
import sys
from contextlib import suppress

_RLIMIT_LOCKS = 10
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


def signal_marked(marks: range, number: int, spared: set[int]) -> set[int]:
    """Signal each process that has one of the marks, and return their ids."""
    found = set()
    if sys.platform == "linux":
        for name in os.listdir("/proc"):
            if name.isdigit() and (pid := int(name)) not in spared:
                try:
                    if resource.prlimit(pid, _RLIMIT_LOCKS)[0] in marks:
                        os.kill(pid, number)
                        found.add(pid)
                except OSError:  # It has gone, or is another user's.
                    pass
    return found


def kill_marked(marks: range, dead: set[int]) -> None:
    """Look again after each find, since a process may have forked before the signal reached it."""
    while found := signal_marked(marks, signal.SIGKILL, dead):
        dead = dead | found

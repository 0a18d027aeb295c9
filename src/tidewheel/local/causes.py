"""Whether a file in the inbox was written by a task, so that a DAG which keeps starting itself can be stopped.

A directory does not say who wrote a file, and a task may use any program to write one. So a file counts as the work
of the jobs that were running when it changed. That alone would take a steady stream from outside for a loop. When a
chain has grown long we therefore hold its files back and let its jobs end: a loop falls silent, and a stream goes on.
"""

import threading
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

from tidewheel import limits
from tidewheel.engine.ports import Clock
from tidewheel.engine.timing import MINUTE, SECOND

_COARSE = 20
"""Milliseconds by which a file's time may lag the clock."""
_LEAST_SILENCE = 2 * SECOND
_REMEMBERED = 10 * MINUTE


@dataclass(eq=False)
class _Stint:
    depth: int
    began: int
    ended: int | None = None


class Causes:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._stints: deque[_Stint] = deque()
        self._deep = limits.TRIGGER_DEPTH // 4
        self._allowed = 2 * self._deep
        """The depth past which files are held, until silence has shown that the chain is real."""
        self._arrivals: deque[int] = deque(maxlen=self._deep)
        self._held_for: set[str] = set()
        self._cleared_at = 0
        """Files up to this time have been shown to come from outside."""

    @contextmanager
    def running(self, depth: int) -> Iterator[None]:
        stint = _Stint(depth, self._clock.now())
        with self._lock:
            while self._stints and (self._stints[0].ended or stint.began) < stint.began - _REMEMBERED:
                self._stints.popleft()
            self._stints.append(stint)
        try:
            yield
        finally:
            stint.ended = self._clock.now()

    def depth(self, changed: int, dag_ids: Collection[str]) -> int | None:
        """For a file that changed at this time and would start these DAGs. None means: ask again later."""
        if changed <= self._cleared_at or not dag_ids:
            return 0
        with self._lock:
            stints = list(self._stints)
        during = (each for each in stints if each.began - _COARSE <= changed <= (each.ended or changed))
        depth = max((each.depth + 1 for each in during), default=0)
        if depth <= self._deep and not self._held_for.isdisjoint(dag_ids):
            self._cleared_at, self._allowed, self._held_for = changed, 2 * self._deep, set()
        elif depth > self._allowed:
            self._held_for.update(dag_ids)
            if not self._is_silent(stints):
                return None
            self._allowed, self._held_for = depth + self._deep // 2, set()
        if depth >= limits.TRIGGER_DEPTH:
            self._allowed = 2 * self._deep
        if not self._arrivals or changed > self._arrivals[-1] + SECOND:
            self._arrivals.append(changed)
        return depth

    def _is_silent(self, stints: list[_Stint]) -> bool:
        now = self._clock.now()
        quiet_since = max(each.ended or now for each in stints if each.depth >= self._deep)
        longest_gap = max((later - earlier for earlier, later in pairwise(self._arrivals)), default=0)
        return now - quiet_since > _LEAST_SILENCE + 2 * longest_gap

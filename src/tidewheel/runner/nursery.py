"""Keeps a live zygote for each set of requirements that is in use."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tidewheel.errors import Unavailable
from tidewheel.runner.cache import Hold
from tidewheel.runner.zygotes import Zygote

_KEPT = 3


class Nursery:
    """A zygote that has died or fallen out of use is closed when its last user lets go of it."""

    def __init__(self, records: Path) -> None:
        self._records = records
        self._lock = threading.Lock()
        self._current = {"": Zygote(records)}
        """By environment, the most recently used last."""
        self._users = Counter(self._current.values())
        """Being current counts as a use."""
        self._closed = False

    @contextmanager
    def borrow(self, environment: str, unpack: Callable[[], Hold]) -> Iterator[Zygote]:
        zygote = self._take(environment) or self._start(environment, unpack() if environment else None)
        try:
            yield zygote
        finally:
            with self._lock:
                self._let_go(zygote)

    def settle(self) -> None:
        with self._lock:
            zygotes = list(self._current.values())
        for zygote in zygotes:
            zygote.settle()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._current.clear()
            while self._users:
                self._users.popitem()[0].close()

    def _take(self, environment: str) -> Zygote | None:
        with self._lock:
            return self._take_locked(environment)

    def _take_locked(self, environment: str) -> Zygote | None:
        if (zygote := self._current.pop(environment, None)) is None:
            return None
        if not zygote.fit():
            self._let_go(zygote)
            return None
        self._current[environment] = zygote
        self._users[zygote] += 1
        return zygote

    def _start(self, environment: str, packages: Hold | None) -> Zygote:
        with self._lock:
            if (zygote := self._take_locked(environment)) is None and not self._closed:
                zygote = self._current[environment] = Zygote(self._records, packages)
                self._users[zygote] = 2
                if len(self._current) > _KEPT:
                    self._let_go(self._current.pop(next(iter(self._current))))
            elif packages is not None:
                packages.release()
        if zygote is None:
            raise Unavailable("Tidewheel is shutting down.")
        return zygote

    def _let_go(self, zygote: Zygote) -> None:
        if zygote in self._users:
            self._users[zygote] -= 1
            if not self._users[zygote]:
                del self._users[zygote]
                zygote.close()

"""Folders that are built once, shared between processes, and removed when nobody has used them for a while.

Whoever uses a folder holds a shared `flock` on it, which the kernel frees however the holder ends.
"""

import fcntl
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tidewheel import limits

_UNFINISHED = "."
_LOW_DISK = 256 * limits.MB


class Hold:
    """Keeps a folder from being evicted."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor

    def release(self) -> None:
        os.close(self._descriptor)


def hold(path: Path, mode: int = fcntl.LOCK_SH) -> Hold | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    with suppress(FileNotFoundError, BlockingIOError):
        fcntl.flock(descriptor, mode)
        # It may have been evicted while we waited for the lock.
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            return Hold(path, descriptor)
    os.close(descriptor)
    return None


def hold_new(parent: Path, prefix: str) -> Hold:
    parent.mkdir(parents=True, exist_ok=True)
    while not (held := hold(Path(tempfile.mkdtemp(prefix=prefix, dir=parent)))):
        pass  # Another process took it for a leftover in the moment before we held it.
    return held


def if_unused(path: Path, action: Callable[[Path], None]) -> None:
    if held := hold(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
        try:
            action(path)
        finally:
            held.release()


def remove(folder: str | Path) -> None:
    """Remove a tree, even one that user code has made read-only. Links are not followed."""
    try:
        os.rmdir(folder)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        if os.path.isdir(folder) and not os.path.islink(folder):
            with suppress(OSError):
                os.chmod(folder, 0o700)
                for entry in list(os.scandir(folder)):
                    if entry.is_dir(follow_symlinks=False):
                        remove(entry.path)
            shutil.rmtree(folder, ignore_errors=True)


class Shelf:
    """Folders of one kind, by name. A folder is either whole or absent."""

    def __init__(self, path: Path, keep: int) -> None:
        self._path = path
        self._keep = keep
        self._lock = threading.Lock()
        self._building: weakref.WeakValueDictionary[str, threading.Lock] = weakref.WeakValueDictionary()

    def find(self, name: str) -> Hold | None:
        if held := hold(self._path / name):
            os.utime(held.path)
        return held

    def obtain(self, name: str, build: Callable[[Path], None]) -> Hold:
        with self._lock:
            building = self._building.setdefault(name, threading.Lock())
        with building:
            while not (held := self.find(name)):
                draft = self.draft()
                try:
                    build(draft.path)
                    try:
                        draft.path.rename(self._path / name)
                    except OSError:
                        if not (self._path / name).exists():  # Otherwise another process was quicker.
                            raise
                finally:
                    remove(draft.path)
                    draft.release()
            return held

    def draft(self) -> Hold:
        """An empty folder to work in, after making room. It is cleared away some time after its release."""
        self._path.mkdir(parents=True, exist_ok=True)
        ages = {}
        for path in self._path.iterdir():
            if path.name.startswith(_UNFINISHED):
                if_unused(path, remove)
            else:
                with suppress(FileNotFoundError):
                    ages[path] = path.stat().st_mtime_ns
        for rank, path in reversed(list(enumerate(sorted(ages, key=ages.__getitem__, reverse=True), 1))):
            if rank >= self._keep or shutil.disk_usage(self._path).free < _LOW_DISK:
                if_unused(path, _evict)
        return hold_new(self._path, _UNFINISHED)


def _evict(path: Path) -> None:
    # Renamed first, so that a crash cannot leave half a folder under its real name.
    remove(path.rename(path.with_name(_UNFINISHED + os.urandom(8).hex())))

"""A directory as the DAG folder."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from tidewheel import limits
from tidewheel.runner.walking import walk

_SAVING_SECONDS = 2


def _saved(path: Path) -> bytes:
    """Saving empties a file first. Loaded at that moment, it would retire its DAGs."""
    while not (content := path.read_bytes()) and abs(time.time() - path.stat().st_mtime) < _SAVING_SECONDS:
        time.sleep(0.02)
    return content


def revision(stat: os.stat_result) -> str:
    # The change time moves even when a copy keeps the size and the modification time.
    return f"{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"


class FolderSource:
    def __init__(self, root: Path, leave_out: Collection[Path] = ()) -> None:
        self._root, self._leave_out = root, leave_out

    def list(self) -> dict[str, tuple[str, int]]:
        listing = {}
        for path, stat in walk(self._root, self._leave_out):
            listing[path] = revision(stat), stat.st_size
            if len(listing) > limits.BUNDLE_FILES:
                break
        return listing

    def read(self, revisions: Mapping[str, str]) -> dict[str, bytes]:
        files = {}
        for path in revisions:
            with suppress(FileNotFoundError, PermissionError):
                files[path] = _saved(self._root / path)
        return files

    def write(self, path: str, data: bytes | None) -> None:
        if data is None:
            (self._root / path).unlink(missing_ok=True)
        else:
            (self._root / path).parent.mkdir(parents=True, exist_ok=True)
            (self._root / path).write_bytes(data)

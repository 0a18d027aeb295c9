"""A directory as the DAG folder."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tidewheel import limits

_NOT_CODE = {"__pycache__", "node_modules", "cdk.out"}


def walk(root: Path, leave_out: Collection[Path] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Every regular file, by its relative path, but for those in hidden folders and virtual environments."""
    seen = {os.path.realpath(path) for path in (root, *leave_out)}
    for folder, subfolders, files in os.walk(root, followlinks=True):
        wanted = []
        for name in sorted(subfolders):
            path = os.path.realpath(os.path.join(folder, name))
            is_venv = os.path.exists(os.path.join(path, "pyvenv.cfg"))
            loops = (
                path in seen or os.path.realpath(folder).startswith(path + os.sep) or path == os.path.realpath(folder)
            )
            if not (name.startswith(".") or name in _NOT_CODE or is_venv or loops):
                wanted.append(name)
        subfolders[:] = wanted
        for name in files:
            path = os.path.join(folder, name)
            with suppress(OSError):  # A dangling link, or a file that has just gone.
                if os.path.isfile(path):
                    yield os.path.relpath(path, root), os.stat(path)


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
                files[path] = (self._root / path).read_bytes()
        return files

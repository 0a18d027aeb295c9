"""Which files of a directory count."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

_NOT_CODE = {"__pycache__", "node_modules", "cdk.out"}


def walk(root: Path, leave_out: Collection[Path] = ()) -> Iterator[tuple[str, os.stat_result]]:
    """Every regular file, by its relative path, but for those in hidden folders and virtual environments."""
    real = os.path.realpath(root)
    pending: list[tuple[str, tuple[str, ...]]] = [("", (real,))]
    unwanted = {os.path.realpath(path) for path in leave_out}
    while pending:
        prefix, ancestry = pending.pop()
        entries = []
        with suppress(OSError):  # It has just gone, or is another user's.
            entries = list(os.scandir(ancestry[-1]))
        if prefix and any(entry.name == "pyvenv.cfg" for entry in entries):
            continue
        for entry in entries:
            with suppress(OSError):
                if entry.is_file():
                    yield prefix + entry.name, entry.stat()
                elif entry.is_dir() and not entry.name.startswith(".") and entry.name not in _NOT_CODE:
                    path = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    loops = any(f"{above}/".startswith(f"{path}/") for above in ancestry)
                    if not loops and path not in unwanted:
                        pending.append((f"{prefix}{entry.name}/", (*ancestry, path)))

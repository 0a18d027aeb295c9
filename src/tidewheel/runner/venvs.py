"""Virtual environments that travel: packed where they were installed, and unpacked anywhere over this Python."""

import io
import os
import re
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tidewheel.runner.installed import search_path

_OURS = re.compile(r"pyvenv\.cfg|\.lock|\.gitignore|bin/[Aa]ctivate.*|.*/_tidewheel_host\.pth")
_LAUNCHER = b'#!/bin/sh\nexec "${0%/*}/python" "${0%/*}/../scripts/${0##*/}" "$@"\n'


def python(venv: Path) -> str:
    return str(venv / "bin" / "python")


def packages(venv: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(venv)}))


def create(venv: Path) -> None:
    from venv import EnvBuilder

    EnvBuilder(symlinks=True).create(venv)


def add_host(venv: Path) -> None:
    """Put this machine's packages after the environment's own."""
    (packages(venv) / "_tidewheel_host.pth").write_text(f"import sys; sys.path += {search_path()!a}\n")


def contents(venv: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(venv):
        for path in (Path(folder, name) for name in sorted(names)):
            if not path.is_symlink() and not _OURS.fullmatch(str(path.relative_to(venv))):
                yield path


def pack(venv: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:

        def add(name: str, data: bytes, mode: int) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, 1)

        for path in contents(venv):
            name, data, mode = str(path.relative_to(venv)), path.read_bytes(), path.stat().st_mode
            if path.parent == venv / "bin" and data.startswith(b"#!") and os.fsencode(python(venv)) in data[:4096]:
                # Its first line names a Python that will not be there.
                add(name, _LAUNCHER, mode)
                name = f"scripts/{path.name}"
            add(name, data, mode)
    return buffer.getvalue()


def unpack(data: bytes, venv: Path) -> None:
    create(venv)
    add_host(venv)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            path = archive.extract(entry, venv)
            if entry.external_attr >> 16 & 0o100:
                os.chmod(path, 0o755)

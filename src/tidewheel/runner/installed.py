"""The packages that this machine has already."""

import hashlib
import os
import sys
import sysconfig
from functools import cache
from pathlib import Path

from tidewheel.compat import DEFAULT_PROVIDERS


def search_path() -> list[str]:
    """Ours, less the current folder that `python -m` adds: it may be the live DAG folder, and hide the bundle."""
    entries = [os.path.abspath(entry) for entry in dict.fromkeys([*sys.path, DEFAULT_PROVIDERS])]
    return [entry for entry in entries if entry != os.getcwd() or Path(entry, "tidewheel", "runner").is_dir()]


def metadata_folders() -> list[Path]:
    return [found for entry in search_path() for found in sorted(Path(entry).glob("*.dist-info"))]


@cache
def fingerprint() -> str:
    """Equal for two machines with the same Python, platform and packages."""
    names = sorted({folder.name for folder in metadata_folders()})
    return hashlib.sha256(ascii((sys.implementation.cache_tag, sysconfig.get_platform(), names)).encode()).hexdigest()

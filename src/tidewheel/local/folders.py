"""What would go wrong with a folder as a whole, were it uploaded."""

from pathlib import Path

from tidewheel.engine import publishing
from tidewheel.local.source import FolderSource
from tidewheel.model.graph import Problem

_BESIDE_DAGS = ("requirements.txt", "plugins", "plugins.zip", "include")


def folder_errors(root: Path) -> list[Problem]:
    refusal = publishing.too_large(FolderSource(root).list())
    return [refusal] if refusal else []


def folder_warnings(root: Path) -> list[Problem]:
    left_out = [name for name in _BESIDE_DAGS if (root.parent / name).exists() and not (root / name).exists()]
    message = f"This lies beside {root.name}/, so it is not used. To use it, name the folder that holds both."
    return [Problem(f"../{name}", None, message) for name in left_out if root.name == "dags"]

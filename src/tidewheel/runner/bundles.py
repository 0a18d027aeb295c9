"""Bundles on this machine's disk: unpacked from blobs, or a user's folder taken as it stands."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from tidewheel.engine.ports import Blobs
from tidewheel.errors import BadInput, NotFound
from tidewheel.model import bundle
from tidewheel.runner import wire
from tidewheel.runner.cache import Hold, Shelf

KEPT = 8
_FOLDER, _MANIFEST, _SETTINGS = "folder", "manifest.json", "settings"


class Unpacked(NamedTuple):
    hold: Hold
    """On a folder of ours, for whatever is made from the bundle."""
    root: Path

    @property
    def in_place(self) -> bool:
        return self.root != self.hold.path / _FOLDER

    @property
    def folder(self) -> wire.Folder:
        return wire.Folder(str(self.root), str(self.hold.path), self.in_place)

    def manifest(self) -> dict[str, str]:
        """A digest of each file, by its path. A folder that is used in place has none."""
        return msgspec.json.decode((self.hold.path / _MANIFEST).read_bytes(), type=dict[str, str])

    def settings(self) -> str:
        """Equal for two bundles that configure Airflow alike."""
        return self.hold.path.name if self.in_place else (self.hold.path / _SETTINGS).read_text()


class Bundles:
    def __init__(self, blobs: Blobs, path: Path) -> None:
        self._blobs = blobs
        self._shelf = Shelf(path, KEPT)
        self._mounted: dict[str, Path] = {}

    def mount(self, root: Path) -> str:
        """A name under which the folder serves as a bundle. Nothing in it is read, so its size costs nothing."""
        name = f"in-place-{digest(bytes(root))}"
        self._mounted[name] = root
        return name

    def find(self, name: str) -> Unpacked | None:
        held = self._shelf.find(name)
        return self._unpacked(name, held) if held else None

    def obtain(self, name: str) -> Unpacked:
        return self._unpacked(name, self._shelf.obtain(name, lambda target: self._unpack(name, target)))

    def _unpacked(self, name: str, held: Hold) -> Unpacked:
        return Unpacked(held, self._mounted.get(name, held.path / _FOLDER))

    def _unpack(self, name: str, target: Path) -> None:
        if name in self._mounted:
            return
        data = self._blobs.get(bundle.blob_name(name))
        if data is None:
            raise NotFound(f"The stored copy of the DAG folder, {bundle.blob_name(name)}, is missing. Upload it again.")
        files = bundle.unpack(data)
        (target / _FOLDER).mkdir()
        manifest = {path: digest(content) for path, content in files.items() if _write(target / _FOLDER, path, content)}
        settings = {path: found for path, found in manifest.items() if PurePosixPath(path).name == "airflow.cfg"}
        (target / _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        (target / _SETTINGS).write_text(digest(msgspec.json.encode(settings)))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _write(root: Path, path: str, content: bytes) -> bool:
    """Write one file, unless its name is one that a bucket allows and a disk does not."""
    parts = path.split("/")
    if any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts):
        return False
    target = root / path
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("xb") as file:
            file.write(content)
    except (FileExistsError, NotADirectoryError):
        raise BadInput(
            f"The DAG folder cannot be unpacked: {path} clashes with another file or folder's name. Rename one of them."
        ) from None
    # A bucket keeps no modes. Read-only, since every task on this machine shares the copy.
    target.chmod(0o555 if "bin" in parts[:-1] or content.startswith(b"#!") else 0o444)
    return True

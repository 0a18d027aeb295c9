"""`ObjectStoragePath`: a path in S3 or another store, on fsspec. Nothing is reached until it is used."""

from __future__ import annotations

import os
import posixpath
import shutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import PurePosixPath
from typing import Any

_PROVIDERS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "amazon.aws.fs.s3"),
    **dict.fromkeys(("gs", "gcs"), "google.cloud.fs.gcs"),
    **dict.fromkeys(("abfs", "abfss", "adl"), "microsoft.azure.fs.adls"),
}


@cache
def _filesystem(protocol: str, conn_id: str | None) -> Any:
    if protocol in _PROVIDERS:
        return import_module(f"airflow.providers.{_PROVIDERS[protocol]}").get_fs(conn_id)
    return import_module("fsspec").filesystem(protocol)


class ObjectStoragePath:
    """Written `s3://bucket/key`, or with its Connection, `s3://conn_id@bucket/key`."""

    def __init__(self, path: Any, *more: Any, conn_id: str | None = None, protocol: str | None = None) -> None:
        text = os.fspath(path) if isinstance(path, os.PathLike) else str(path)
        scheme, _, rest = text.partition("://") if "://" in text else ("", "", text)
        user, at, after = rest.partition("@")
        if scheme and at and "/" not in user:
            conn_id, rest = conn_id or user, after
        self.protocol = scheme or protocol or "file"
        self.conn_id = conn_id
        self.path = posixpath.join(rest, *map(str, more)).rstrip("/") or rest

    def __str__(self) -> str:
        return f"{self.protocol}://{f'{self.conn_id}@' if self.conn_id else ''}{self.path}"

    def __repr__(self) -> str:
        return f"ObjectStoragePath({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and str(self) == str(other)

    def __lt__(self, other: ObjectStoragePath) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def serialize(self) -> str:
        return str(self)

    @classmethod
    def deserialize(cls, data: str, version: int) -> ObjectStoragePath:
        return cls(data)

    def _at(self, path: object) -> ObjectStoragePath:
        made = ObjectStoragePath("", conn_id=self.conn_id, protocol=self.protocol)
        made.path = str(path)
        return made

    def joinpath(self, *parts: Any) -> ObjectStoragePath:
        return self._at(posixpath.join(self.path, *map(str, parts)).rstrip("/"))

    __truediv__ = joinpath

    def __getattr__(self, name: str) -> Any:
        if name in ("name", "stem", "suffix", "suffixes", "parts"):
            return getattr(PurePosixPath(self.path), name)
        if name in ("with_name", "with_stem", "with_suffix"):
            return lambda value: self._at(getattr(PurePosixPath(self.path), name)(value))
        if name in ("exists", "size", "checksum", "ukey", "sign", "touch", "read_bytes", "read_text", "write_text"):
            return lambda *args, **options: getattr(self.fs, name)(self.path, *args, **options)
        raise AttributeError(f"ObjectStoragePath has no {name!r}. Its fs is the whole fsspec filesystem.")

    @property
    def fs(self) -> Any:
        return _filesystem(self.protocol, self.conn_id)

    @property
    def parent(self) -> ObjectStoragePath:
        return self._at(posixpath.dirname(self.path) or self.path)

    @property
    def bucket(self) -> str:
        return self.path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self.path.partition("/")[2]

    def open(self, mode: str = "r", **options: Any) -> Any:
        return self.fs.open(self.path, mode, **options)

    def write_bytes(self, data: bytes) -> int:
        self.fs.pipe_file(self.path, data)
        return len(data)

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def is_dir(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        self.fs.makedirs(self.path, exist_ok=exist_ok)

    def iterdir(self) -> Iterator[ObjectStoragePath]:
        found = (path.rstrip("/") for path in self.fs.ls(self.path, detail=False))
        return (self._at(path) for path in sorted(found) if path != self.path)

    def glob(self, pattern: str) -> Iterator[ObjectStoragePath]:
        return map(self._at, self.fs.glob(posixpath.join(self.path, pattern)))

    def rglob(self, pattern: str) -> Iterator[ObjectStoragePath]:
        return self.glob(f"**/{pattern}")

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.is_file():
            self.fs.rm_file(self.path)

    def rmdir(self, recursive: bool = True) -> None:
        for file in self._files() if recursive else ():
            file.unlink()
        if self.key and self.is_dir():
            self.fs.rm(self.path, recursive=recursive)

    def _files(self) -> list[ObjectStoragePath]:
        return [self._at(path) for path in self.fs.find(self.path) if not path.endswith("/")]

    def copy(self, dst: Any, recursive: bool = False) -> ObjectStoragePath:
        """A file goes into `dst` if that is a folder. A folder's files go under it."""
        target = dst if isinstance(dst, ObjectStoragePath) else ObjectStoragePath(dst)
        if self.is_dir():
            if not recursive:
                raise IsADirectoryError(f"{self} is a folder. Pass recursive=True.")
            pairs = [(file, target / posixpath.relpath(file.path, self.path)) for file in self._files()]
        else:
            pairs = [(self, target / self.name if target.is_dir() else target)]
        for source, copy in pairs:
            if source == copy:
                raise shutil.SameFileError(f"{source} cannot be copied onto itself.")
            if copy.protocol == "file":
                copy.parent.mkdir(exist_ok=True)
            with source.open("rb") as reader, copy.open("wb") as writer:
                shutil.copyfileobj(reader, writer)
        return target

    def move(self, path: Any, recursive: bool = False) -> ObjectStoragePath:
        files = self._files()
        target = self.copy(path, recursive)
        for file in files:
            file.unlink()
        return target

    rename = replace = move

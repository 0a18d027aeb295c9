"""Waiting for files in HDFS, over WebHDFS."""

import functools
import glob
import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import urlsplit

from tidewheel.authoring.connections import BaseHook
from tidewheel.authoring.context import Context
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.sensors.base import BaseSensorOperator

_PORT = 9870
_SECONDS = 30


class WebHDFSHook(BaseHook):
    """The connection's host may list several name nodes, with commas between; the active one is used."""

    def __init__(self, webhdfs_conn_id: str = "webhdfs_default", proxy_user: str | None = None) -> None:
        self.webhdfs_conn_id, self.proxy_user = webhdfs_conn_id, proxy_user

    def get_conn(self) -> Any:
        """An fsspec file system."""
        from fsspec.implementations.webhdfs import WebHDFS

        connection = self.get_connection(self.webhdfs_conn_id)
        extra, faults = connection.get_extra_dejson(nested=True), []
        for host in (connection.host or "").split(","):
            address = urlsplit(host.strip() if "://" in host else f"//{host.strip()}")
            port = address.port or connection.port or _PORT
            client = WebHDFS(
                address.hostname,
                port,
                user=None if extra.get("token") else connection.login or None,
                password=connection.password or None,
                token=extra.get("token"),
                proxy_to=self.proxy_user,
                use_https=address.scheme == "https" or str(extra.get("use_ssl")).lower() == "true",
                session_verify=extra.get("verify", True),
                skip_instance_cache=True,
            )
            client.session.request = functools.partial(client.session.request, timeout=_SECONDS)
            try:
                client.info("/")
            except (OSError, RuntimeError) as error:
                faults.append(f"{address.hostname}:{port}: {error}")
            else:
                return client
        raise AirflowException(
            f"No name node of {self.webhdfs_conn_id!r} answers WebHDFS, whose port is usually {_PORT}. "
            + "; ".join(faults)
        )

    def check_for_path(self, hdfs_path: str) -> bool:
        return bool(self.statuses(hdfs_path))

    def load_file(self, source: str, destination: str, overwrite: bool = True, **_: Any) -> None:
        client = self.get_conn()
        if not overwrite and client.isfile(destination):
            raise FileExistsError(destination)
        client.put(source, destination, recursive=True)

    def read_file(self, filename: str) -> bytes:
        return bytes(self.get_conn().cat_file(filename))

    def statuses(self, pattern: str, *, within: bool = False) -> list[dict[str, Any]]:
        """What a path or glob matches; with `within`, a folder's entries in place of the folder.

        Only a missing path counts as nothing there. fsspec's own `exists` and `glob` also say so of any error.
        """
        client, found = self.get_conn(), list[dict[str, Any]]()
        for path in _expand(client, urlsplit(pattern, allow_fragments=False).path if "://" in pattern else pattern):
            try:
                status = client.info(path)
                found += client.ls(path, detail=True) if within and status["type"] == "directory" else [status]
            except FileNotFoundError:
                continue
        return found


def _expand(client: Any, pattern: str) -> list[str]:
    if not glob.has_magic(pattern):
        return [pattern]
    parent, name = posixpath.split(pattern.rstrip("/"))
    paths = []
    for folder in _expand(client, parent):
        try:
            paths += [path for path in client.ls(folder) if path[-1] != "/" and fnmatchcase(_name(path), name)]
        except FileNotFoundError:
            continue
    return paths


def _name(path: str) -> str:
    return posixpath.basename(path)


class WebHdfsSensor(BaseSensorOperator):
    """Waits for a path or glob to exist; with `min_files`, for that many finished files there."""

    template_fields: Sequence[str] = ("filepath",)
    ignored_ext: Sequence[str] = ("_COPYING_",)

    def __init__(
        self, *, filepath: str, webhdfs_conn_id: str = "webhdfs_default", min_files: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filepath, self.webhdfs_conn_id, self.min_files = filepath, webhdfs_conn_id, min_files

    def entries(self) -> list[dict[str, Any]]:
        """What is in the folder, or matches the glob, less what is still being copied."""
        statuses = WebHDFSHook(self.webhdfs_conn_id).statuses(self.filepath, within=True)
        return [each for each in statuses if not each["name"].endswith(tuple(f".{e}" for e in self.ignored_ext))]

    def has_enough(self, entries: list[dict[str, Any]]) -> bool:
        if self.min_files is None:
            return bool(entries)
        # As Hadoop does, pass over markers such as _SUCCESS, and hidden files.
        count = sum(each["type"] == "file" and _name(each["name"])[0] not in "_." for each in entries)
        self.log.info("%s has %d of %d files.", self.filepath, count, self.min_files)
        return count >= self.min_files

    def poke(self, context: Context) -> bool:
        if self.min_files is None:
            return WebHDFSHook(self.webhdfs_conn_id).check_for_path(self.filepath)
        return self.has_enough(self.entries())

    def wait_reason(self, context: Context) -> str:
        return f"{self.min_files} files in {self.filepath}" if self.min_files else self.filepath


class HdfsSensor(WebHdfsSensor):
    """Waits for a file, or for something in a folder. `file_size` is the least that counts, in megabytes."""

    def __init__(
        self,
        *,
        hdfs_conn_id: str = "hdfs_default",
        ignored_ext: Sequence[str] | None = None,
        ignore_copying: bool = True,
        file_size: float | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs["webhdfs_conn_id"] = hdfs_conn_id
        super().__init__(**kwargs)
        self.hdfs_conn_id, self.file_size = hdfs_conn_id, file_size
        self.ignored_ext = (ignored_ext or self.ignored_ext) if ignore_copying else ()

    def entries(self) -> list[dict[str, Any]]:
        return [each for each in super().entries() if each["size"] >= (self.file_size or 0) * 1024 * 1024]

    def poke(self, context: Context) -> bool:
        return self.has_enough(self.entries())


class HdfsRegexSensor(HdfsSensor):
    def __init__(self, regex: str | re.Pattern[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.regex = regex

    def entries(self) -> list[dict[str, Any]]:
        files = (each for each in super().entries() if each["type"] == "file")
        return [each for each in files if re.match(self.regex, _name(each["name"]))]


class HdfsFolderSensor(HdfsSensor):
    """Waits for a folder to hold a file; or with `be_empty`, to exist and hold nothing."""

    def __init__(self, be_empty: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.be_empty = be_empty

    def poke(self, context: Context) -> bool:
        if self.be_empty:
            return not self.entries() and WebHDFSHook(self.webhdfs_conn_id).check_for_path(self.filepath)
        return self.has_enough([each for each in self.entries() if each["type"] == "file"])


class MultipleFilesWebHdfsSensor(WebHdfsSensor):
    template_fields: Sequence[str] = ("filepath", "expected_filenames")

    def __init__(self, *, directory_path: str, expected_filenames: Sequence[str], **kwargs: Any) -> None:
        super().__init__(filepath=directory_path, **kwargs)
        self.expected_filenames = expected_filenames

    def poke(self, context: Context) -> bool:
        return set(self.expected_filenames) <= {_name(each["name"]) for each in self.entries()}

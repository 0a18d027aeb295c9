"""Waiting for a file on a disk: the machine's own when embedded, and EFS when deployed."""

import os
from collections.abc import AsyncIterator, Sequence
from glob import iglob
from pathlib import PurePosixPath
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.authoring.connections import BaseHook
from tidewheel.authoring.context import Context
from tidewheel.authoring.deferral.triggers import BaseTrigger, TriggerEvent
from tidewheel.authoring.exceptions import AirflowFailException
from tidewheel.authoring.sensors.base import BaseSensorOperator
from tidewheel.authoring.settings import conf

DEFAULT_CONNECTION = "fs_default"


class FSHook(BaseHook):
    """A folder, named by `path` in a connection's extra."""

    def __init__(self, fs_conn_id: str = DEFAULT_CONNECTION, **kwargs: Any) -> None:
        unset = fs_conn_id == DEFAULT_CONNECTION and runtime.read("connection", fs_conn_id) is None
        self.basepath: str = "/" if unset else self.get_connection(fs_conn_id).extra_dejson.get("path", "")

    def get_path(self) -> str:
        return self.basepath


def on_this_disk(path: str) -> str:
    """Where a path is to be found. Deployed, a path that nothing outside the task could write to is refused."""
    if not any(name in os.environ for name in ("AWS_LAMBDA_FUNCTION_NAME", "ECS_CONTAINER_METADATA_URI_V4")):
        return path
    mount, wanted = os.environ.get("TIDEWHEEL_EFS_PATH"), PurePosixPath(os.path.normpath(path))
    if any(folder and wanted.is_relative_to(folder) for folder in (mount, os.environ.get("AIRFLOW_HOME"))):
        return path
    if not mount:
        raise AirflowFailException(
            f"No file can appear at {path}: tasks on Lambda share no disk, and this stack mounts no EFS. "
            "Deploy with efs_access_point_arn, or put the file in S3 and use S3KeySensor or OnFile."
        )
    entries = (entry.partition("=") for entry in conf.getlist("tidewheel", "efs_paths", fallback=[]))
    folders = {theirs.strip(): (ours or theirs).strip() for theirs, _, ours in entries}
    for folder in sorted(folders, key=len, reverse=True):
        if folder and wanted.is_relative_to(folder):
            return str(PurePosixPath(mount, folders[folder].lstrip("/"), wanted.relative_to(folder)))
    raise AirflowFailException(
        f"{path} is not on the EFS mount, {mount}. Add its folder to [tidewheel] efs_paths in airflow.cfg."
    )


def holds_a_file(pattern: str, recursive: bool) -> bool:
    """Whether the pattern matches a file, or a folder with a file somewhere in it."""
    matches = iglob(pattern, recursive=recursive)
    return any(os.path.isfile(path) or any(files for _, _, files in os.walk(path)) for path in matches)


class FileSensor(BaseSensorOperator):
    template_fields: Sequence[str] = ("filepath",)

    def __init__(
        self,
        *,
        filepath: str | os.PathLike[str],
        fs_conn_id: str = DEFAULT_CONNECTION,
        recursive: bool = False,
        deferrable: bool = False,
        start_from_trigger: bool = False,
        trigger_kwargs: object = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filepath, self.fs_conn_id, self.recursive, self.deferrable = filepath, fs_conn_id, recursive, deferrable

    @property
    def path(self) -> str:
        return on_this_disk(os.path.join(FSHook(self.fs_conn_id).get_path(), self.filepath))

    def execute(self, context: Context) -> Any:
        # Found outside the poke, so that `soft_fail` cannot hide a missing mount.
        self.log.info("Looking for %s", self.path)
        return super().execute(context)

    def poke(self, context: Context) -> bool:
        return holds_a_file(self.path, self.recursive)

    def wait_reason(self, context: Context) -> str:
        return os.fspath(self.filepath)


class FileTrigger(BaseTrigger):
    def __init__(self, filepath: str, recursive: bool = False, poke_interval: float = 5.0) -> None:
        self.filepath, self.recursive, self.poke_interval = filepath, recursive, poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("filepath", "recursive", "poke_interval")
        return f"{__name__}.FileTrigger", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        while not holds_a_file(on_this_disk(self.filepath), self.recursive):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)

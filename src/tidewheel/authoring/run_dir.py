"""`run_dir`: a folder whose files follow the run. What each task changes in it travels as one of its XComs."""

from __future__ import annotations

import io
import os
import tempfile
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from tidewheel import limits
from tidewheel.authoring import xcom
from tidewheel.authoring.exceptions import AirflowFailException

if TYPE_CHECKING:
    from tidewheel.authoring.instances import TaskInstance

KEY = "tidewheel.run_dir"
_MOST_BYTES = limits.XCOM_BYTES * 5 // 8
"""Base64 adds a third, and the task's other XComs need room too."""


class RunDir:
    def __init__(self, ti: TaskInstance) -> None:
        """Begins as the tasks upstream left it, in the order they ended."""
        self._ti = ti
        self._folder = tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)
        upstream = sorted(ti.task.get_flat_relative_ids(upstream=True))
        rows = ti.dag_run.host.xcoms(ti.dag_id, ti.run_id, upstream, KEY, None) if upstream else []
        for row in sorted(rows, key=lambda row: row.written_at):
            self._apply(row.value)
        self._inherited = self._listing()
        if KEY in ti.pushed:
            # From before the task began to wait.
            self._apply(ti.pushed[KEY])

    def _apply(self, text: str) -> None:
        change = xcom.decode(text)
        for name in change["deleted"]:
            (self.path / name).unlink(missing_ok=True)
        with zipfile.ZipFile(io.BytesIO(change["zip"])) as archive:
            for member in archive.infolist():
                path = archive.extract(member, self.path)
                os.chmod(path, member.external_attr >> 16 & 0o777)
                # The clock that stamps files is coarse, so a task's first write could otherwise go unseen.
                os.utime(path, (0, os.stat(path).st_mtime - 2))

    def _listing(self) -> dict[str, tuple[int, ...]]:
        found = {str(path.relative_to(self.path)): path.stat() for path in self.path.rglob("*") if path.is_file()}
        return {name: (each.st_size, each.st_mtime_ns, each.st_ino, each.st_mode) for name, each in found.items()}

    def save(self) -> None:
        now, data = self._listing(), io.BytesIO()
        if now == self._inherited and KEY not in self._ti.pushed:
            return
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
            for name in sorted(now):
                if now[name] == self._inherited.get(name):
                    continue
                if now[name][0] > 20 * _MOST_BYTES:
                    raise _too_large(name)
                archive.write(self.path / name, name)
                if data.tell() > _MOST_BYTES:
                    raise _too_large(name)
        self._ti.xcom_push(KEY, {"zip": data.getvalue(), "deleted": sorted(self._inherited.keys() - now.keys())})


def _too_large(name: str) -> AirflowFailException:
    return AirflowFailException(
        f"With {name}, what the task wrote to run_dir is past the limit of {_MOST_BYTES // limits.MB} MB compressed. "
        "Write large files to S3 or EFS."
    )

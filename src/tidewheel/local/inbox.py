"""A directory as the inbox: each file that appears in it, or is written again, is an event."""

from datetime import UTC, datetime
from pathlib import Path

from tidewheel.engine.core import Engine
from tidewheel.engine.ports import Key
from tidewheel.engine.timing import SECOND
from tidewheel.model import lineage
from tidewheel.model.events import Event
from tidewheel.runner.walking import walk

_PARTITION = "inbox"
_STILL_FOR = SECOND
"""Unlike a bucket, a directory shows a file while it is being written."""
_UNFINISHED = (".part", ".partial", ".crdownload", ".tmp", ".swp", "~")


class InboxFolder:
    def __init__(self, path: Path, engine: Engine, notes: Path) -> None:
        self._notes = notes
        self._path, self._engine, self._world = path, engine, engine.world
        self._announced = {key: str(item["revision"]) for key, item in self._world.query(_PARTITION)}
        self._unsettled: dict[str, tuple[str, int]] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether a file has been seen that must be looked at again."""
        return bool(self._unsettled)

    def scan(self) -> list[tuple[str, list[str]]]:
        """Announce the files that have stopped changing. Returns each with the DAGs that listen."""
        now, unsettled, announced = self._world.now(), {}, []
        for key, stat in walk(self._path):
            # Not the change time, which a new owner or mode moves too.
            revision = f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}"
            key = key.encode(errors="surrogateescape").decode(errors="replace")
            if self._announced.get(key) == revision or key.endswith(_UNFINISHED) or Path(key).name.startswith("."):
                continue
            seen, since = self._unsettled.get(key, ("", now))
            if seen != revision or now - since < _STILL_FOR:
                unsettled[key] = revision, since if seen == revision else now
                continue
            data = {
                "type": "file",
                "key": key,
                "path": str(self._path / key),
                "size": stat.st_size,
                "time": datetime.fromtimestamp(stat.st_mtime, UTC).isoformat(),
            }
            depth = lineage.take_note(self._notes, self._path / key)
            announced.append((key, self._engine.accept(Event(f"{key}/{revision}", "file", key, data, depth=depth))))
            self._world.write(Key(_PARTITION, key), {}, {"revision": revision})
            self._announced[key] = revision
        self._unsettled = unsettled
        return announced

"""A directory as the inbox: each file that appears in it, or is written again, is an event."""

import os
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from tidewheel.engine import catalog
from tidewheel.engine.core import Engine
from tidewheel.engine.inbox import listeners
from tidewheel.engine.ports import Key
from tidewheel.engine.timing import SECOND
from tidewheel.local.causes import Causes
from tidewheel.model.events import Event
from tidewheel.runner.walking import walk

_PARTITION = "inbox"
STILL_FOR = SECOND
"""Unlike a bucket, a directory shows a file while it is being written."""
_UNFINISHED = (".part", ".partial", ".crdownload", ".tmp", ".swp", "~")


class InboxFolder:
    def __init__(self, path: Path, engine: Engine, causes: Causes) -> None:
        self._path, self._engine, self._world, self._causes = path, engine, engine.world, causes
        self._announced = {key: str(item["revision"]) for key, item in self._world.query(_PARTITION)}
        self._unsettled: dict[str, tuple[str, int]] = {}

    def look(self) -> dict[str, os.stat_result]:
        """The files that are new and have stopped changing, the oldest first."""
        now, unsettled, settled = self._world.now(), {}, {}
        gone = set(self._announced)
        for name, stat in walk(self._path):
            key, revision = _key(name), _revision(stat)
            gone.discard(key)
            if self._announced.get(key) == revision or key.endswith(_UNFINISHED) or os.path.basename(key)[0] == ".":
                continue
            seen, since = self._unsettled.get(key, ("", now))
            unsettled[key] = revision, since if seen == revision else now
            if seen == revision and now - since >= STILL_FOR:
                settled[name] = stat
        self._unsettled = unsettled
        for key in gone:
            self._world.ports.store.delete(Key(_PARTITION, key))
            del self._announced[key]
        return dict(sorted(settled.items(), key=lambda pair: (pair[1].st_ctime_ns, pair[0])))

    def announce(self, name: str, stat: os.stat_result) -> list[str] | None:
        """Returns the DAGs that listen, or None if the file is held back for now."""
        key, revision = _key(name), _revision(stat)
        data = {
            "type": "file",
            "key": key,
            "path": str(self._path / key),
            "size": stat.st_size,
            "time": datetime.fromtimestamp(stat.st_mtime, UTC).isoformat(),
        }
        # The change time makes a new event of a file that was moved out and back in.
        event = Event(f"{key}/{revision}/{stat.st_ctime_ns}", "file", key, data)
        dag_ids = [entry.profile.dag_id for entry, _ in listeners(catalog.live(self._world), event)]
        depth = self._causes.depth(stat.st_ctime_ns // 1_000_000, dag_ids)
        if depth is None:
            return None
        dag_ids = self._engine.accept(replace(event, depth=depth))
        # After a crash between these two writes the file is announced again, and the engine knows the event's id.
        self._world.write(Key(_PARTITION, key), {}, {"revision": revision})
        self._announced[key] = revision
        return dag_ids


def _key(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _revision(stat: os.stat_result) -> str:
    # Not the change time, which a new owner or mode moves too.
    return f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}"

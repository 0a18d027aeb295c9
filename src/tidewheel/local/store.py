"""The store on SQLite."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec

from tidewheel.engine.ports import DUE, Fields, Item, Key, Written
from tidewheel.local.database import Database

_SCHEMA = """
CREATE TABLE IF NOT EXISTS items (
    partition TEXT NOT NULL, sort TEXT NOT NULL, fields BLOB NOT NULL, due INTEGER, PRIMARY KEY (partition, sort)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS items_due ON items (due) WHERE due IS NOT NULL;
"""
_decode = msgspec.msgpack.Decoder(dict).decode


def _read(connection: sqlite3.Connection, key: Key) -> Item:
    row = connection.execute("SELECT fields FROM items WHERE partition = ? AND sort = ?", key).fetchone()
    return _decode(row[0]) if row else {}


class SqliteStore:
    def __init__(self, path: Path | str) -> None:
        self._database = Database(path, _SCHEMA)
        self.close = self._database.close

    def get(self, key: Key) -> Item:
        with self._database.use() as connection:
            return _read(connection, key)

    def get_many(self, keys: Sequence[Key]) -> list[Item]:
        with self._database.use() as connection:
            return [_read(connection, key) for key in keys]

    def write(self, key: Key, expect: Fields, change: Fields) -> Written:
        with self._database.use(transaction=True) as connection:
            item = _read(connection, key)
            if any(item.get(name) != value for name, value in expect.items()):
                return Written(False, item)
            item = {name: value for name, value in {**item, **change}.items() if value is not None}
            row = (*key, msgspec.msgpack.encode(item), item.get(DUE))
            connection.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?)", row)
            return Written(True, item)

    def delete(self, key: Key) -> None:
        with self._database.use() as connection:
            connection.execute("DELETE FROM items WHERE partition = ? AND sort = ?", key)

    def query(
        self, partition: str, first: str | None, last: str | None, limit: int | None = None, reverse: bool = False
    ) -> list[tuple[str, Item]]:
        # SQLite sorts every blob after every text, so an empty one is no upper bound at all.
        bounds = (partition, first or "", b"" if last is None else last, -1 if limit is None else limit)
        with self._database.use() as connection:
            rows = connection.execute(
                "SELECT sort, fields FROM items WHERE partition = ? AND sort BETWEEN ? AND ? "
                f"ORDER BY sort {'DESC' if reverse else 'ASC'} LIMIT ?",
                bounds,
            )
            return [(sort, _decode(fields)) for sort, fields in rows]

    def due(self, until: int) -> list[tuple[Key, int]]:
        with self._database.use() as connection:
            rows = connection.execute("SELECT partition, sort, due FROM items WHERE due <= ?", (until,))
            return [(Key(partition, sort), due) for partition, sort, due in rows]

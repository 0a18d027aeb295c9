"""A SQLite connection that threads share, and that other processes may open too."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidewheel.errors import Unavailable


class Database:
    def __init__(self, path: Path | str, schema: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
        with self.use() as connection:
            # In WAL mode NORMAL survives any crash of the process. Only a power cut can lose the last commits.
            connection.executescript(f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; {schema}")

    @contextmanager
    def use(self, *, transaction: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._connection as connection:
                if transaction:
                    connection.execute("BEGIN IMMEDIATE")
                yield connection
        except sqlite3.DatabaseError as error:
            raise Unavailable(f"The database {self._path} cannot be used: {error}.") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

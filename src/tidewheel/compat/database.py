"""A session of Airflow's metadata database, for the one thing that has a home here: Connections, by their id."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Self

from tidewheel.authoring import runtime
from tidewheel.authoring.connections import Connection, HasId
from tidewheel.authoring.exceptions import AirflowNotFoundException
from tidewheel.authoring.variables import Variable
from tidewheel.compat.absent import no_database


class Session:
    def __init__(self) -> None:
        self._held: dict[str, Connection | None] = {}
        """None for one that is to be deleted."""
        self._stored: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise no_database(f"session.{name}")

    def query(self, model: object, *_: object) -> "_Query":
        if model is not Connection and model is not Connection.conn_id:
            raise no_database(f"A query for {getattr(model, '__name__', model)}")
        return _Query(self)

    def find(self, conn_id: str) -> Connection | None:
        if conn_id not in self._held:
            try:
                found = self._held[conn_id] = Connection.get(conn_id)
            except AirflowNotFoundException:
                return None
            self._stored[conn_id] = found.as_json()
        return self._held[conn_id]

    def add(self, instance: object) -> Connection:
        if not isinstance(instance, Connection):
            raise no_database(f"Storing a {type(instance).__name__}")
        self._held[str(instance.conn_id)] = instance
        return instance

    merge = add

    def delete(self, instance: object) -> None:
        self._held[str(self.add(instance).conn_id)] = None

    def flush(self) -> None:
        """Queries see what is held already."""

    def commit(self) -> None:
        for conn_id, connection in self._held.items():
            text = connection.as_json() if connection else None
            if self._stored.get(conn_id, "") != text:
                runtime.write("connection", conn_id, text)
                self._stored[conn_id] = text

    def close(self) -> None:
        self._held.clear()
        self._stored.clear()

    rollback = close


class _Query:
    def __init__(self, session: Session, conn_id: str | None = None) -> None:
        self._session, self._conn_id = session, conn_id

    def filter(self, *conditions: object) -> "_Query":
        match conditions:
            case [HasId(conn_id)] if self._conn_id is None:
                return _Query(self._session, conn_id)
        raise no_database("A query for Connections by anything but conn_id")

    where = filter

    def filter_by(self, **fields: Any) -> "_Query":
        return self.filter(*(HasId(value) if name == "conn_id" else None for name, value in fields.items()))

    def first(self) -> Connection | None:
        if self._conn_id is None:
            raise no_database("A query for every Connection")
        return self._session.find(self._conn_id)

    one_or_none = scalar = first

    def one(self) -> Connection:
        return self.first() or Connection.get(str(self._conn_id))

    def all(self) -> list[Connection]:
        return [found] if (found := self.first()) else []

    def __iter__(self) -> Iterator[Connection]:
        return iter(self.all())

    def count(self) -> int:
        return len(self.all())

    def delete(self, synchronize_session: object = None) -> int:
        if found := self.first():
            self._session.delete(found)
        return int(bool(found))


class create_session(Session):
    """Commits at the end of its block."""

    def __exit__(self, *error: object) -> None:
        if not error[0]:
            self.commit()


def provide_session(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def with_session(*args: Any, **kwargs: Any) -> Any:
        if "session" in inspect.signature(function).bind_partial(*args, **kwargs).arguments:
            return function(*args, **kwargs)
        with create_session() as session:
            return function(*args, session=session, **kwargs)

    return with_session


@provide_session
def merge_conn(conn: Connection, session: Session) -> None:
    if not session.find(str(conn.conn_id)):
        session.add(conn)
        session.commit()


class MetastoreBackend:
    def get_connection(self, conn_id: str, session: object = None) -> Connection | None:
        return Session().find(conn_id)

    def get_variable(self, key: str, session: object = None) -> str | None:
        value: str | None = Variable.get(key, None)
        return value


NEW_SESSION = None

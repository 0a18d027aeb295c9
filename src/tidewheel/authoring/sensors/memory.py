"""What a waiting task carries from one job's process to the next: its memo, and what it keeps on `self`.

This is pickled, unlike an XCom, because any object may be there. Only the same try of the same code reads it back.
"""

import io
import pickle
from functools import cached_property
from typing import Any, TypeVar

from tidewheel.authoring.connections import BaseHook, Connection
from tidewheel.authoring.dag import DAG
from tidewheel.authoring.groups import TaskGroup
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.runs import DagRun

T = TypeVar("T")


def store(memo: object) -> bytes:
    return pickle.dumps(memo)


def recall(data: bytes | None, kind: type[T]) -> T | None:
    """The memo, if the last job left one of this kind. One try may poke at first and be deferred later."""
    memo = pickle.loads(data) if data else None
    return memo if isinstance(memo, kind) else None


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # Hooks hold credentials, which must not be stored; the others lead to the whole DAG.
        if isinstance(obj, BaseHook | Connection | BaseOperator | DAG | TaskGroup | DagRun):
            raise pickle.PicklingError
        return NotImplemented


def _frozen(value: Any) -> bytes | None:
    buffer = io.BytesIO()
    try:
        _Pickler(buffer).dump(value)
    except Exception:
        return None
    return buffer.getvalue()


def _attributes(sensor: BaseOperator) -> dict[str, Any]:
    cls = type(sensor)
    own = {
        name: value for name, value in vars(sensor).items() if not isinstance(getattr(cls, name, None), cached_property)
    }
    # A list declared in the class body is changed in place, and so never reaches the instance.
    shared = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    return {name: value for name, value in shared if isinstance(value, list | dict | set) and name[:2] != "__"} | own


class Memory:
    """Made before a poke, to find out afterwards what the pokes so far have changed."""

    def __init__(self, sensor: BaseOperator, kept: dict[str, bytes]) -> None:
        self._sensor = sensor
        self._before = {name: (value, _frozen(value)) for name, value in _attributes(sensor).items()}
        for name, data in kept.items():
            setattr(sensor, name, pickle.loads(data))

    def changes(self) -> dict[str, bytes]:
        kept = {}
        for name, value in _attributes(self._sensor).items():
            old, old_data = self._before.get(name, (None, None))
            data = _frozen(value)
            if data is not None and data != old_data:
                kept[name] = data
            elif data is None and value is not old and not isinstance(value, BaseHook | Connection):
                self._sensor.log.warning("self.%s cannot be kept while the task waits, and will be lost.", name)
        return kept

"""Checks and conversions for the arguments that DAGs, groups and tasks have in common."""

import re
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from tidewheel import limits
from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import DefinitionError

_ID = re.compile(r"[\w.-]+")
_NUMBERED = re.compile(r"(.*)__(\d+)")


class ArgNotSet:
    """The default of an argument for which None means something."""

    def __repr__(self) -> str:
        return "NOTSET"

    def __deepcopy__(self, memo: object) -> "ArgNotSet":
        return self


NOTSET: Any = ArgNotSet()


def is_arg_set(value: object) -> bool:
    return not isinstance(value, ArgNotSet)


def identifier(kind: str, value: object) -> str:
    if not isinstance(value, str):
        raise DefinitionError(f"The {kind} {value!r} is not text. Pass a string.")
    name = value.strip()
    if name != value:
        scope.warn(f"The {kind} {value!r} has spaces around it, and is read as {name!r}. Remove them.")
    if len(name) > limits.ID_LENGTH:
        raise DefinitionError(f"The {kind} {name[:40]!r}... is over {limits.ID_LENGTH} characters long. Shorten it.")
    if not _ID.fullmatch(name) or not name.strip("."):
        raise DefinitionError(f"The {kind} {name!r} is not valid. Use letters, digits, dashes, dots and underscores.")
    return str.__str__(name)


def duration(name: str, value: object) -> timedelta | None:
    if value is None or isinstance(value, timedelta):
        return value
    if isinstance(value, int | float):
        return timedelta(seconds=value)
    raise DefinitionError(f"{name} is {value!r}, which is no length of time. Pass a timedelta.")


def seconds(name: str, value: object) -> float | None:
    length = duration(name, value)
    return None if length is None else length.total_seconds()


def whole(name: str, value: Any, least: int | None = None) -> int:
    try:
        number = int(value)
    except (TypeError, ValueError):
        raise DefinitionError(f"{name} is {value!r}. Pass a whole number.") from None
    if least is not None and number < least:
        raise DefinitionError(f"{name} is {number}. Make it at least {least}.")
    return number


def switch(name: str, value: object, line: int | None) -> bool:
    if isinstance(value, str) and value.strip().lower() in ("false", "no", "off", "0"):
        scope.warn(f"{name} is the text {value!r}, which counts as true, here and on Airflow. Pass False.", line)
    return bool(value)


def listed(value: Any) -> list[Any]:
    """For an argument that takes nothing, one thing or several."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def unknown_argument(owner: str, name: str, known: Iterable[str]) -> str:
    return f"{owner} has no argument {name!r}. {scope.suggestion(name, known, 'Remove it.')}"


class UsedIds:
    """The ids of a DAG's tasks and groups, and the next free `__N` suffix of each."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._highest: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._ids

    def add(self, name: str) -> None:
        self._ids.add(name)
        if match := _NUMBERED.fullmatch(name):
            self._highest[match[1]] = max(self._highest.get(match[1], 0), int(match[2]))

    def free(self, prefix: str, name: str) -> str:
        if prefix + name not in self._ids:
            return name
        stem = match[1] if (match := _NUMBERED.fullmatch(name)) else name
        return f"{stem}__{self._highest.get(prefix + stem, 0) + 1}"

"""Small functions that DAG files and providers import from Airflow."""

import os
import re
import secrets
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import reduce
from importlib import import_module
from tempfile import TemporaryDirectory as TemporaryDirectory
from typing import Any

from tidewheel.authoring import dates
from tidewheel.authoring.arguments import is_arg_set
from tidewheel.authoring.calling import determine_kwargs
from tidewheel.authoring.settings import conf

get, getboolean, getfloat, getint = conf.get, conf.getboolean, conf.getfloat, conf.getint
getsection, has_option = conf.getsection, conf.has_option
parse_execution_date = dates.parse


def chunks(items: Sequence[Any], chunk_size: int) -> Iterator[Sequence[Any]]:
    if chunk_size <= 0:
        raise ValueError(f"chunk_size is {chunk_size}. Make it positive.")
    return (items[start : start + chunk_size] for start in range(0, len(items), chunk_size))


def exactly_one(*args: object) -> bool:
    return sum(map(bool, args)) == 1


def at_most_one(*args: object) -> bool:
    return sum(is_arg_set(arg) and bool(arg) for arg in args) <= 1


def merge_dicts(dict1: dict[Any, Any], dict2: dict[Any, Any]) -> dict[Any, Any]:
    merged = dict(dict1)
    for key, value in dict2.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_dicts(merged[key], value) if both else value
    return merged


def prune_dict(val: Any, mode: str = "strict") -> Any:
    """Drop every None, at any depth; or with `mode="truthy"`, everything false."""

    def stays(item: Any) -> bool:
        return item is not None if mode == "strict" else bool(item)

    if isinstance(val, dict):
        return {key: kept for key, item in val.items() if stays(kept := prune_dict(item, mode))}
    if isinstance(val, list):
        return [kept for item in val if stays(kept := prune_dict(item, mode))]
    return val


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    try:
        return getattr(import_module(module), name)
    except (AttributeError, ValueError):
        raise ImportError(f"{dotted_path} names nothing that can be imported.") from None


def qualname(thing: Any) -> str:
    named = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{named.__module__}.{named.__qualname__}"


def to_boolean(astring: str | None) -> bool:
    return astring is not None and astring.strip().lower() in ("t", "true", "y", "yes", "1")


def check_cycle(dag: Any) -> None:
    dag.check_cycle()


def is_container(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def as_flattened_list(rows: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for row in rows for item in row]


def make_kwargs_callable(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*args, **determine_kwargs(function, args, kwargs))


def get_hostname() -> str:
    return os.uname().nodename


def get_airflow_home() -> str:
    return os.environ.get("AIRFLOW_HOME", "")


def mkdirs(path: str, mode: int) -> None:
    os.makedirs(path, mode, exist_ok=True)


def get_random_string(length: int = 8, choices: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(choices) for _ in range(length))


def as_tuple(obj: Any) -> tuple[Any, ...]:
    return tuple(obj) if is_container(obj) else (obj,)


def convert_camel_to_snake(camel_str: str) -> str:
    return re.sub(r"(?!^)([A-Z]+)", r"_\1", camel_str).lower()


def partition(pred: Callable[[Any], bool], iterable: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """Those for which it is false, and then the rest."""
    sides: tuple[list[Any], list[Any]] = ([], [])
    for item in iterable:
        sides[bool(pred(item))].append(item)
    return sides


def reduce_in_chunks(fn: Callable[..., Any], iterable: Sequence[Any], initializer: Any, chunk_size: int = 0) -> Any:
    return reduce(fn, chunks(iterable, chunk_size or len(iterable) or 1), initializer)


def date_range(
    start_date: datetime, end_date: datetime | None = None, num: int | None = None, delta: Any = None
) -> list[datetime]:
    """From the start to the end, or so many dates, by a length of time or a cron. A negative `num` counts back."""
    from croniter import croniter

    def step(date: datetime) -> datetime:
        backwards = (num or 0) < 0
        if isinstance(delta, str):
            firings = croniter(delta, date)
            return firings.get_prev(datetime) if backwards else firings.get_next(datetime)
        length: timedelta = abs(delta)
        return date - length if backwards else date + length

    found: list[datetime] = []
    date, end = (dates.aware("The date", each) for each in (start_date, end_date or dates.utcnow()))
    while delta and date and end and (len(found) < abs(num) if num else date <= end):
        found.append(date)
        date = step(date)
    return sorted(found)

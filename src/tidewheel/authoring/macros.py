"""`macros` in templates, and the date filters."""

import json
import time
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta
from importlib import import_module
from random import random
from typing import Any

__all__ = ["datetime", "datetime_diff_for_humans", "ds_add", "ds_format", "json", "random", "time", "timedelta", "uuid"]


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days)).strftime("%Y-%m-%d") if days else str(ds)


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def datetime_diff_for_humans(dt: Any, since: Any = None) -> str:
    import pendulum

    return str(pendulum.instance(dt).diff_for_humans(since))


def __getattr__(name: str) -> Any:
    if name == "dateutil":
        for part in ("parser", "relativedelta", "rrule", "tz"):
            import_module(f"dateutil.{part}")
    elif name != "yaml":
        raise AttributeError(f"There is no macro {name!r}.")
    return import_module(name)


def _formatter(pattern: str) -> Callable[[Any], str | None]:
    return lambda value: None if value is None else value.strftime(pattern)


FILTERS: dict[str, Callable[[Any], str | None]] = {
    "ds": _formatter("%Y-%m-%d"),
    "ds_nodash": _formatter("%Y%m%d"),
    "ts": lambda value: None if value is None else value.isoformat(),
    "ts_nodash": _formatter("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda value: None if value is None else value.isoformat().replace("-", "").replace(":", ""),
}

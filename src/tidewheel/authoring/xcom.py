"""XCom values as JSON. What JSON lacks is written as `{TAG: kind, "value": ...}`; nothing is ever pickled."""

import base64
import dataclasses
import io
import json
import math
import sys
from collections import deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import reduce
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from tidewheel.authoring import runtime
from tidewheel.authoring.masking import without

TAG = "__tidewheel__"
_NAMING = f'{{"{TAG}":"secret","secrets":'
_AS_THEY_ARE = frozenset({str, int, bool, type(None)})
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
    "path": (PurePath, Path),
}
_AS_LIST: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}


def encode(value: Any, *, inner_tuples: bool = True) -> bytes:
    """Raises TypeError for a value that cannot be kept. Airflow 2 turns a tuple within a value into a list."""
    try:
        return msgspec.json.encode(_Encoder(inner_tuples).whole(value))
    except RecursionError:
        raise TypeError("it contains itself, or is nested too deeply") from None
    except UnicodeEncodeError:
        raise TypeError("it holds text that is not valid Unicode") from None


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_revive if TAG in text else None)


def plain(text: str) -> Any:
    """The value without its tags, for display. No user code is imported."""
    return json.loads(text, object_hook=lambda item: _untagged(item) if TAG in item else item)


def with_secrets_named(text: str) -> str:
    """Name the secrets that a value holds, so that whoever reads or shows it knows what to hide."""
    held = sorted(each for each in runtime.masked() if json.dumps(each, ensure_ascii=False)[1:-1] in text)
    return f'{_NAMING}{json.dumps(held)},"value":{text}}}' if held else text


def shown(text: str, key: str | None = None) -> Any:
    """The plain value, without its secrets or the text under names such as `password`."""
    held = json.JSONDecoder().raw_decode(text, len(_NAMING))[0] if text.startswith(_NAMING) else ()
    return without(frozenset(held), plain(text), key)


def _untagged(item: dict[str, Any]) -> Any:
    return dict(item["value"]) if item[TAG] == "dict" else item["value"]


def _tagged(kind: str, value: Any, **more: Any) -> dict[str, Any]:
    return {TAG: kind, "value": value, **more}


class _Encoder:
    def __init__(self, inner_tuples: bool) -> None:
        self._inner_tuples = inner_tuples

    def whole(self, value: Any) -> Any:
        return _tagged("tuple", self.part(list(value))) if isinstance(value, tuple) else self.part(value)

    def part(self, value: Any) -> Any:
        if type(value) in _AS_THEY_ARE:
            return value
        if isinstance(value, list) or (isinstance(value, tuple) and not self._inner_tuples):
            return [item if type(item) in _AS_THEY_ARE else self.part(item) for item in value]
        if isinstance(value, Mapping):
            # Keys become text, as they do on Airflow.
            fields = {_key(key): self.part(item) for key, item in value.items()}
            return _tagged("dict", list(fields.items())) if TAG in fields else fields
        if isinstance(value, float):
            return float(value) if math.isfinite(value) else _tagged("float", str(value))
        if isinstance(value, Enum):
            return self.part(value.value)
        if isinstance(value, str | int):
            return str.__str__(value) if isinstance(value, str) else int(value)
        return self._standard(value) or self._other(value)

    def _standard(self, value: Any) -> dict[str, Any] | None:
        if isinstance(value, datetime):
            rich = type(value).__module__.startswith("pendulum")
            return _tagged(
                "pendulum" if rich else "datetime", value.isoformat(), zone=getattr(value.tzinfo, "key", None)
            )
        if isinstance(value, timedelta):
            return _tagged("timedelta", value.total_seconds())
        if isinstance(value, bytes | bytearray | memoryview):
            return _tagged("bytes", base64.b64encode(value).decode())
        for kind, (cls, _) in _AS_TEXT.items():
            if isinstance(value, cls):
                return _tagged(kind, str(value))
        for kind, cls in _AS_LIST.items():
            if isinstance(value, cls):
                return _tagged(kind, self.part(list(value)))  # type: ignore[call-overload]
        return None

    def _other(self, value: Any) -> Any:
        cls = type(value)
        library = cls.__module__.partition(".")[0]
        if library == "numpy" and hasattr(value, "tolist"):
            return self.part(value.tolist())
        if library == "pandas" and cls.__name__ == "DataFrame":
            return _tagged("dataframe", base64.b64encode(value.to_parquet()).decode())
        if hasattr(cls, "serialize") and hasattr(cls, "deserialize"):
            fields = value.serialize()
        elif dataclasses.is_dataclass(cls):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(cls)}
        elif hasattr(cls, "__attrs_attrs__"):
            fields = {field.alias: getattr(value, field.name) for field in cls.__attrs_attrs__ if field.init}
        elif hasattr(cls, "model_validate"):
            fields = value.model_dump(mode="json", by_alias=True)
        else:
            raise TypeError(f"a {cls.__name__} has no JSON form")
        if "<locals>" in cls.__qualname__:
            raise TypeError(f"the class {cls.__name__} is defined inside a function, where no other task can find it")
        name = f"{cls.__module__}:{cls.__qualname__}"
        return _tagged("object", self.part(fields), of=name, version=getattr(cls, "__version__", 0))


def _key(key: Any) -> str:
    if isinstance(key, Enum):
        key = key.value
    return json.dumps(key) if key is None or isinstance(key, bool) else str(key)


def _revive(item: dict[str, Any]) -> Any:
    if TAG not in item:
        return item
    kind, value = item[TAG], item["value"]
    if kind in _AS_TEXT:
        return _AS_TEXT[kind][1](value)
    if kind in _AS_LIST:
        return _AS_LIST[kind](value)
    match kind:
        case "secret":
            for secret in item["secrets"]:
                runtime.mask(secret)
            return value
        case "dict":
            return dict(value)
        case "float":
            return float(value)
        case "timedelta":
            return timedelta(seconds=value)
        case "bytes":
            return base64.b64decode(value)
        case "datetime" | "pendulum":
            moment = datetime.fromisoformat(value)
            moment = moment.astimezone(ZoneInfo(item["zone"])) if item["zone"] else moment
            return import_module("pendulum").instance(moment, tz=moment.tzinfo) if kind == "pendulum" else moment
        case "dataframe":
            return import_module("pandas").read_parquet(io.BytesIO(base64.b64decode(value)))
    return _rebuild(item["of"], value, item["version"])


def _rebuild(name: str, fields: Any, version: int) -> Any:
    """Only classes that describe data are called, so a stored value cannot name a function to run."""
    module, _, path = name.partition(":")
    try:
        cls: Any = reduce(getattr, path.split("."), sys.modules.get(module) or import_module(module))
    except (ImportError, AttributeError):
        raise TypeError(f"An XCom holds a {path}, which this DAG cannot import. Put it in a shared module.") from None
    if isinstance(cls, type):
        if hasattr(cls, "deserialize"):
            return getattr(cls, "deserialize")(fields, version)  # noqa: B009
        if dataclasses.is_dataclass(cls):
            later = {field.name: fields.pop(field.name) for field in dataclasses.fields(cls) if not field.init}
            made = cls(**fields)
            for key, value in later.items():
                object.__setattr__(made, key, value)
            return made
        if hasattr(cls, "__attrs_attrs__"):
            return cls(**fields)
        if hasattr(cls, "model_validate"):
            return cls.model_validate(fields)
    raise TypeError(f"An XCom names {name}, which is not a data class.")

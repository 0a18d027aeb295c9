"""Variables: named text from the environment or the vault."""

import json
from contextlib import suppress
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.authoring.arguments import NOTSET
from tidewheel.authoring.exceptions import VariableNotFound
from tidewheel.authoring.masking import mask_secret


class Variable:
    @classmethod
    def get(cls, key: str, default_var: Any = NOTSET, deserialize_json: bool = False, *, default: Any = NOTSET) -> Any:
        """`default_var` is Airflow 2's name for `default`."""
        text = runtime.read("variable", key)
        if text is None:
            fallback = default if default_var is NOTSET else default_var
            if fallback is NOTSET:
                raise VariableNotFound(
                    f"Variable {key} does not exist. Create it, set AIRFLOW_VAR_{key.upper()}, or pass a default."
                )
            return fallback
        _mask(key, text)
        return json.loads(text) if deserialize_json else text

    @classmethod
    def set(cls, key: str, value: Any, description: str | None = None, serialize_json: bool = False) -> None:
        text = json.dumps(value, indent=2) if serialize_json else str(value)
        _mask(key, text)
        runtime.write("variable", key, text)

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False) -> Any:
        try:
            return cls.get(key, deserialize_json=deserialize_json)
        except VariableNotFound:
            cls.set(key, default, serialize_json=deserialize_json)
            return default

    @classmethod
    def delete(cls, key: str) -> None:
        runtime.write("variable", key, None)


def _mask(key: str, text: str) -> None:
    mask_secret(text, key)
    # The caller may parse the text itself, so secrets within JSON are hidden whether or not we are asked to.
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            mask_secret(json.loads(text), key)


class VariableAccessor:
    """`var.value` and `var.json` in templates."""

    def __init__(self, deserialize_json: bool) -> None:
        self._json = deserialize_json

    def get(self, key: str, default: Any = NOTSET) -> Any:
        return Variable.get(key, default, self._json)

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        return self.get(key)

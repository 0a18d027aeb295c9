"""Params: a run's inputs, each with a default and a JSON Schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from copy import deepcopy
from typing import Any

from tidewheel.authoring.arguments import NOTSET
from tidewheel.authoring.exceptions import DefinitionError, ParamValidationError

_FOR_DISPLAY = frozenset({"title", "description", "description_md", "section", "examples", "values_display"})


class Param:
    def __init__(self, default: Any = NOTSET, description: str | None = None, **keywords: Any) -> None:
        self.value = default
        self.description = description
        self.schema: dict[str, Any] = keywords.pop("schema", keywords)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        """The value, or else the default, once it has passed the schema."""
        chosen = self.value if value is NOTSET else value
        fault = "it has no default, and no value was passed" if chosen is NOTSET else self._fault(chosen)
        if fault is None:
            return chosen
        if suppress_exception:
            return None
        raise ParamValidationError(fault)

    def _fault(self, value: Any) -> str | None:
        if self.schema.keys() <= _FOR_DISPLAY:
            return None
        import jsonschema

        try:
            jsonschema.validate(value, self.schema, format_checker=jsonschema.FormatChecker())
        except jsonschema.ValidationError as error:
            return error.message
        except jsonschema.SchemaError as error:
            return f"its schema is wrong: {error.message}"
        return None


class ParamsDict(MutableMapping[str, Any]):
    """Holds Params, and reads as their values."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None) -> None:
        if not isinstance(dict_obj, Mapping | None):
            raise DefinitionError(f"params is {dict_obj!r:.80}. Pass a dict.")
        self.declared: dict[str, Param] = {}
        if dict_obj:
            self.declare(dict_obj)

    def declare(self, params: Mapping[str, Any]) -> None:
        """Add params, replacing those of the same name along with their schemas."""
        for name, value in (params.declared if isinstance(params, ParamsDict) else params).items():
            self.declared[name] = value if isinstance(value, Param) else Param(value)

    def __getitem__(self, name: str) -> Any:
        try:
            return self.declared[name].resolve()
        except ParamValidationError as error:
            raise ParamValidationError(f"The param {name!r} is not valid: {error}.") from None

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(value, Param):
            old = self.declared.get(name) or Param()
            value = Param(value, old.description, schema=old.schema)
        self.declared[name] = value

    def __delitem__(self, name: str) -> None:
        del self.declared[name]

    def __contains__(self, name: object) -> bool:
        return name in self.declared

    def __iter__(self) -> Iterator[str]:
        return iter(self.declared)

    def __len__(self) -> int:
        return len(self.declared)

    def __repr__(self) -> str:
        return repr(self.dump())

    def get_param(self, name: str) -> Param:
        return self.declared[name]

    def offers(self, name: str, value: Any) -> bool:
        """Whether the author wrote this value, as the param's default or among its choices."""
        param = self.declared.get(name)
        return param is not None and value in (param.value, *param.schema.get("enum", ()))

    def dump(self) -> dict[str, Any]:
        return {name: param.resolve(suppress_exception=True) for name, param in self.declared.items()}

    def validate(self) -> dict[str, Any]:
        return dict(self)

    def copy(self) -> ParamsDict:
        return deepcopy(self)

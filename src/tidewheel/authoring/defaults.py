"""How `default_args` reach an operator: each `__init__` in its class hierarchy takes the ones that it names."""

import functools
import inspect
from abc import ABCMeta
from collections.abc import Callable, Mapping
from typing import Any

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import DefinitionError

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@functools.cache
def _parameters(init: Callable[..., None]) -> dict[str, bool]:
    """Whether each named parameter is required."""
    parameters = list(inspect.signature(init).parameters.values())[1:]
    return {each.name: each.default is each.empty for each in parameters if each.kind not in _VARIADIC}


def accepted_arguments(operator_class: type) -> set[str]:
    inits = (vars(base).get("__init__") for base in operator_class.__mro__[:-1])
    return {name for init in inits if init for name in _parameters(init)}


def defaults_for(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults of a task made with these arguments: its own over its groups', over its DAG's."""
    group = kwargs.get("task_group")
    dag = kwargs.get("dag") or (group.dag if group else scope.current_dag())
    group = group or scope.current_group(dag)
    return {
        **(dag.default_args if dag else {}),
        **(group.default_args if group else {}),
        **(kwargs.get("default_args") or {}),
    }


def _taking_defaults(init: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(init)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> None:
        # Worked out at each level, since a subclass may pass `dag` or `default_args` of its own upwards.
        defaults = self._defaults = defaults_for(kwargs) | vars(self).get("_defaults", {})
        for name, required in list(_parameters(init).items())[len(args) :]:
            if name not in kwargs:
                if name in defaults:
                    kwargs[name] = defaults[name]
                elif required:
                    raise DefinitionError(_missing(type(self), name, kwargs))
        init(self, *args, **kwargs)

    wrapper.takes_defaults = True  # type: ignore[attr-defined]
    return wrapper


def _missing(operator_class: type, name: str, given: Mapping[str, Any]) -> str:
    from difflib import get_close_matches

    typos = get_close_matches(name, given.keys() - accepted_arguments(operator_class), n=1)
    if typos:
        return f"{operator_class.__name__} has no argument {typos[0]!r}. Did you mean {name!r}?"
    return f"{operator_class.__name__} needs the argument {name!r}. Pass it by name."


class OperatorMeta(ABCMeta):
    def __init__(cls, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        init = cls.__init__  # type: ignore[misc]
        if not hasattr(init, "takes_defaults"):
            cls.__init__ = _taking_defaults(init)  # type: ignore[misc]

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        task = cls.detached(*args, **kwargs)
        task.follow_results()
        return task

    def detached(cls, *args: Any, **kwargs: Any) -> Any:
        """Make a task without joining it to the tasks whose results it takes."""
        task: Any = object.__new__(cls)  # type: ignore[arg-type]
        task.__init__(*args, **kwargs)
        if "task_id" not in vars(task):
            raise DefinitionError(f"{cls.__name__}.__init__ must call super().__init__(**kwargs). Add that call.")
        return task


def apply_defaults(function: Any) -> Any:
    """Airflow 1.10 needed this on each `__init__`. Every operator's has it already."""
    return function

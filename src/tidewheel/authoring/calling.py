"""Calling a user's function with the parts of the context that it asks for."""

import inspect
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any

from tidewheel.authoring.assets import Metadata
from tidewheel.authoring.context import HISTORY, Context


def determine_kwargs(func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords that the function names, or all of them if it takes `**kwargs`."""
    try:
        parameters = list(inspect.signature(func).parameters.values())
    except ValueError:
        # Some built-ins have no signature.
        return {}
    filled = {each.name for each in parameters[: len(args)] if each.kind is each.POSITIONAL_OR_KEYWORD}
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        named = (each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY))
        return {name: kwargs[name] for name in named if name in kwargs and name not in filled}
    later: set[str] = set()
    if isinstance(kwargs, Context):
        # Nearly every function that takes **kwargs ignores the history, and reading it would slow them all.
        mentioned = _words(getattr(inspect.unwrap(func), "__code__", None))
        later = {name for name in HISTORY if name in kwargs and kwargs.is_pending(name) and name not in mentioned}
    return {name: _Later(kwargs, name) if name in later else kwargs[name] for name in kwargs if name not in filled}


def _words(code: CodeType | None) -> set[object]:
    if code is None:
        return set()
    words: set[object] = {*code.co_varnames, *code.co_consts}
    return words.union(*(_words(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class _Later:
    """Acts as a context value, which it reads on first use."""

    def __init__(self, context: Mapping[str, Any], name: str) -> None:
        self._read: Callable[[], Any] = lambda: context[name]

    def __getattr__(self, name: str) -> Any:
        if name == "_read":
            raise AttributeError(name)
        return getattr(self._read(), name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._read())


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(_Later, f"__{name}__", lambda self, *others: function(self._read(), *others))


for _name in ("eq", "ne", "lt", "le", "gt", "ge", "add", "sub", "mul", "index"):
    _forward(_name, getattr(operator, _name))
for _function in (bool, str, repr, hash, format):
    _forward(_function.__name__, _function)
_forward("fspath", os.fspath)
_forward("radd", lambda value, other: other + value)
_forward("rsub", lambda value, other: other - value)


def finish(result: Any, context: Context) -> Any:
    """Run a coroutine or a generator to its end. A generator may yield `Metadata` on the way."""
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.run(result)
    if not inspect.isgenerator(result):
        return result
    while True:
        try:
            item = next(result)
        except StopIteration as stop:
            return stop.value
        if not isinstance(item, Metadata):
            raise TypeError(f"A task may yield only Metadata, and this one yielded {item!r:.60}. Return a list.")
        context["outlet_events"].note(item)

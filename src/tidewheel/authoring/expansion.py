"""What `expand` and `expand_kwargs` were given: how many instances that makes, and the arguments of each."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tidewheel import limits
from tidewheel.authoring.exceptions import AirflowException, DefinitionError
from tidewheel.authoring.references import Positions, Reference, Result, XComArg, items, references_in, results_in
from tidewheel.model.graph import Width
from tidewheel.model.jobs import RETURN_VALUE

if TYPE_CHECKING:
    from tidewheel.authoring.context import Context


class Expansion:
    value: Any

    def width(self, positions: Positions) -> Width:
        raise NotImplementedError

    def arguments(self, context: Context) -> dict[str, Any]:
        """The arguments of the running instance."""
        raise NotImplementedError

    def is_verbatim(self, name: str, context: Context) -> bool:
        """Whether the argument is a task's result that must not be read as a template."""
        raise NotImplementedError

    def references(self) -> Iterator[Reference]:
        return references_in(self.value)

    def results(self) -> Iterator[Result]:
        return results_in(self.value)


def _check_source(source: XComArg) -> None:
    for result in source.results():
        if result.key != RETURN_VALUE:
            raise DefinitionError(
                f"A task cannot be mapped over the key {result.key!r} of {result.operator.task_id!r}. "
                "Map over a task's whole return value."
            )
        result.operator.feeds_expansion = True


def _width(source: Any, positions: Positions) -> Width:
    if isinstance(source, XComArg):
        return source.width(positions)
    if len(source) > limits.TASKS_PER_EXPANSION:
        raise DefinitionError(
            f"Mapping over {len(source):,} items is past the limit of {limits.TASKS_PER_EXPANSION:,}. Batch them."
        )
    return Width("literal", len(source))


def _items(source: Any, context: Context) -> Sequence[Any]:
    return source.items_of(context) if isinstance(source, XComArg) else items(source)


def _resolved(value: Any, context: Context) -> Any:
    return value.resolve(context) if isinstance(value, Reference) else value


class Product(Expansion):
    """`expand(a=..., b=...)`: every combination, with the last argument changing fastest."""

    def __init__(self, value: dict[str, Any]) -> None:
        if not value:
            raise DefinitionError("expand() was given nothing to map over. Pass an argument, such as x=[1, 2].")
        for name, source in value.items():
            if isinstance(source, XComArg):
                _check_source(source)
            elif isinstance(source, str | bytes) or not isinstance(source, Sequence | Mapping):
                raise DefinitionError(
                    f"expand() cannot map {name!r} over {source!r:.60}. "
                    "Pass a list, a dict or a task's result, or move a constant to partial()."
                )
        self.value = value

    def width(self, positions: Positions) -> Width:
        widths = tuple(_width(source, positions) for source in self.value.values())
        return widths[0] if len(widths) == 1 else Width("product", of=widths)

    def arguments(self, context: Context) -> dict[str, Any]:
        rest = context["ti"].map_index
        chosen: dict[str, Any] = {}
        for name in reversed(self.value):
            choices = _items(self.value[name], context)
            rest, index = divmod(rest, len(choices) or 1)
            if not choices or (rest and len(chosen) == len(self.value) - 1):
                raise AirflowException(f"The values for {name!r} no longer reach this instance. Clear the whole task.")
            chosen[name] = _resolved(choices[index], context)
        return {name: chosen[name] for name in self.value}

    def is_verbatim(self, name: str, context: Context) -> bool:
        source = self.value[name]
        return isinstance(source, XComArg) or any(isinstance(item, Reference) for item in source)


class Rows(Expansion):
    """`expand_kwargs([...])`: one dict of arguments for each instance."""

    def __init__(self, value: Any) -> None:
        if isinstance(value, XComArg):
            _check_source(value)
        elif not isinstance(value, Sequence) or not all(isinstance(row, Mapping | XComArg) for row in value):
            raise DefinitionError(f"expand_kwargs() got {value!r:.60}. Pass a list of dicts, or a task's result.")
        self.value = value

    def width(self, positions: Positions) -> Width:
        return _width(self.value, positions)

    def arguments(self, context: Context) -> dict[str, Any]:
        row = _resolved(_items(self.value, context)[context["ti"].map_index], context)
        if not isinstance(row, Mapping):
            raise AirflowException(f"expand_kwargs() needs a dict for each instance, and got {row!r:.60}.")
        return dict(row)

    def is_verbatim(self, name: str, context: Context) -> bool:
        # Airflow renders these, and DAGs rely on it.
        return isinstance(self.value, XComArg) and context["dag_run"].outside.holds_template


class GroupArgument(Reference):
    """An argument of a mapped task group, as the group's function sees it."""

    def __init__(self, expansion: Expansion, name: str, default: Any = None) -> None:
        self.expansion = expansion
        self.name = name
        self.default = default

    def results(self) -> Iterator[Result]:
        return self.expansion.results()

    def resolve(self, context: Context) -> Any:
        return _resolved(self.expansion.arguments(context).get(self.name, self.default), context)

"""Airflow's filters, order and paging, which follow from the names of a collection's fields.

`state=a&state=b` takes either; `start_date_gte` bounds; `dag_id_pattern` is SQL's ILIKE, with `|` between choices.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from fnmatch import fnmatchcase
from glob import escape
from itertools import islice
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from flask import Response, request
from msgspec import Meta

from tidewheel.api.wire import Invalid, Row, convert, only_parameters, parameter, reply
from tidewheel.errors import BadInput

T = TypeVar("T")
Count = Annotated[int, Meta(ge=0, le=10**9)]

PAGE = 100
"""As on Airflow, a larger `limit` is cut to this."""
COUNTED = 500
"""A history is counted this far past the page, so a long one costs no more than a short one."""
MOST_READ = 50_000
_BOUNDS = {"_gte": operator.ge, "_gt": operator.gt, "_lte": operator.le, "_lt": operator.lt}


class Field(NamedTuple, Generic[T]):
    kind: type
    of: Callable[[T], Any]


class Listing(Generic[T]):
    """What the query string asks of a collection. `others` are parameters that the route reads itself."""

    def __init__(self, fields: Mapping[str, Field[T]], *others: str) -> None:
        self._fields = fields
        self.limit: int = min(parameter("limit", Count, 50), PAGE)
        self.offset: int = parameter("offset", Count, 0)
        self.order = [(name.lstrip("-"), name.startswith("-")) for name in request.args.getlist("order_by")]
        for name, _ in self.order:
            if name not in fields:
                raise Invalid(f"These cannot be ordered by {name!r}. Use {', '.join(fields)}.", "query", "order_by")
        filters = {name: found for name in request.args if name not in others and (found := self._filter(name))}
        self._tests = list(filters.values())
        only_parameters([*filters, *others, "limit", "offset", "order_by"])

    def uses(self, *names: str) -> bool:
        return any(asked.startswith(names) for asked in (*request.args, *(name for name, _ in self.order)))

    def bounds(self, name: str) -> tuple[datetime | None, datetime | None]:
        """Inclusive, so they may let in one more than the filter does."""
        earliest, latest = (
            parameter(f"{name}_{side}e", datetime) or parameter(f"{name}_{side}", datetime) for side in ("gt", "lt")
        )
        return earliest, latest

    def answer(
        self, name: str, items: Iterable[T], rows: Callable[[list[T]], Iterable[Row]], *, in_order: bool = False
    ) -> Response:
        """Items that come `in_order` already are read only as far as the count goes."""
        matching = (item for item in _bounded(items) if all(test(item) for test in self._tests))
        most = self.offset + self.limit + COUNTED if in_order else None
        found = list(islice(matching, most))
        for field, descending in () if in_order else reversed(self.order):
            found.sort(key=_sort_key(self._fields[field].of), reverse=descending)
        page = {name: list(rows(found[self.offset : self.offset + self.limit])), "total_entries": len(found)}
        return reply(page | {"total_entries_limit": most} if len(found) == most else page)

    def _filter(self, name: str) -> Callable[[T], bool] | None:
        texts = request.args.getlist(name)
        if field := self._fields.get(name):
            return _any_of(field, {convert(name, text, field.kind) for text in texts})
        for suffix, compare in _BOUNDS.items():
            if field := self._fields.get(name.removesuffix(suffix)):
                return _within(field, compare, convert(name, texts[0], field.kind))
        for suffix, start in (("_prefix_pattern", ""), ("_pattern", "*")):
            if field := self._fields.get(name.removesuffix(suffix)):
                return _like(field, start, texts[0])
        return None


def _any_of(field: Field[T], wanted: set[Any]) -> Callable[[T], bool]:
    def test(item: T) -> bool:
        value = field.of(item)
        return not wanted.isdisjoint(value if isinstance(value, tuple) else (value,))

    return test


def _within(field: Field[T], compare: Callable[[Any, Any], bool], bound: Any) -> Callable[[T], bool]:
    return lambda item: isinstance(value := field.of(item), field.kind) and compare(value, bound)


def _like(field: Field[T], start: str, text: str) -> Callable[[T], bool]:
    choices = [escape(choice.strip().lower()) for choice in ("" if text == "~" else text).split("|")]
    # A prefix is literal; only a pattern has SQL's wildcards.
    globs = [f"*{choice.replace('%', '*').replace('_', '?')}*" if start else f"{choice}*" for choice in choices]
    return lambda item: any(fnmatchcase(str(field.of(item) or "").lower(), glob) for glob in globs)


def _sort_key(value_of: Callable[[T], Any]) -> Callable[[T], tuple[bool, Any]]:
    return lambda item: ((value := value_of(item)) is None, value)


def _bounded(items: Iterable[T]) -> Iterator[T]:
    for count, item in enumerate(items):
        if count == MOST_READ:
            raise BadInput(f"That means reading more than {MOST_READ:,} entries. Narrow it with logical_date_gte.")
        yield item

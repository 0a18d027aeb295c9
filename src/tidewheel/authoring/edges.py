"""Drawing dependencies: `>>`, `<<`, labels, `chain` and its kin, and setup and teardown blocks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeVar

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import DefinitionError

if TYPE_CHECKING:
    from tidewheel.authoring.operator import BaseOperator

T = TypeVar("T")


class Linkable:
    """Whatever may stand beside `>>`. An edge into it reaches its roots; an edge out of it starts at its leaves."""

    @property
    def roots(self) -> Sequence[BaseOperator]:
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence[BaseOperator]:
        return self.roots

    def set_upstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        cross_downstream(task_or_task_list, self)

    def set_downstream(self, task_or_task_list: Any, edge_modifier: Label | None = None) -> None:
        cross_downstream(self, task_or_task_list)

    def __rshift__(self, other: T) -> T:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: T) -> T:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Any) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Any) -> Self:
        self.set_downstream(other)
        return self


class Label(Linkable):
    """A caption on an edge. It joins what comes before it to what comes after."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self.before: list[Linkable] = []
        self.after: list[Linkable] = []


def _linkables(value: Any) -> list[Linkable]:
    items = [value] if isinstance(value, Linkable) or not isinstance(value, Sequence | set) else list(value)
    for item in items:
        if not isinstance(item, Linkable):
            if callable(item):
                name = getattr(item, "__name__", "it")
                raise DefinitionError(f"{name} is a function, not a task. Call it to make the task: {name}().")
            raise DefinitionError(
                f"A dependency cannot be set on {item!r:.80}. Use a task, a task group, or a flat list of them."
            )
    return items


def cross_downstream(from_tasks: Any, to_tasks: Any) -> None:
    """Make everything in `to_tasks` follow everything in `from_tasks`."""
    downstream = _linkables(to_tasks)
    for up in _linkables(from_tasks):
        for down in downstream:
            if isinstance(down, Label):
                down.before.append(up)
                cross_downstream(up, down.after)
            elif isinstance(up, Label):
                up.after.append(down)
                cross_downstream(up.before, down)
            else:
                roots = down.roots
                for leaf in up.leaves:
                    for root in roots:
                        _link(leaf, root)


def _link(up: BaseOperator, down: BaseOperator) -> None:
    owner = up.get_dag() or down.get_dag()
    if owner is None:
        raise DefinitionError(
            f"Neither {up.task_id!r} nor {down.task_id!r} belongs to a DAG. Create them in a `with DAG(...)` block."
        )
    if down.get_dag() not in (owner, None):
        message = f"{up.task_id!r} and {down.task_id!r} are in different DAGs. Join DAGs with a sensor or an asset."
        scope.refuse(owner, message)
        scope.refuse(down.dag, message)
        return
    up.dag = down.dag = owner
    up.downstream_task_ids.add(down.task_id)
    down.upstream_task_ids.add(up.task_id)
    owner.edge_lines[up.task_id, down.task_id] = scope.line()


def chain(*tasks: Any) -> None:
    """Join each argument to the next. Two lists in a row are joined item by item."""
    for up, down in pairwise(tasks):
        if isinstance(up, Linkable) or isinstance(down, Linkable):
            cross_downstream(up, down)
            continue
        ups, downs = _linkables(up), _linkables(down)
        if len(ups) != len(downs):
            raise DefinitionError(
                f"chain() cannot pair a list of {len(ups)} with a list of {len(downs)}. "
                "Make them equally long, or use chain_linear()."
            )
        for pair in zip(ups, downs, strict=True):
            cross_downstream(*pair)


def chain_linear(*elements: Any) -> None:
    """Join everything in each argument to everything in the next."""
    for up, down in pairwise(elements):
        cross_downstream(up, down)


class Bracket:
    """A `with` block on a setup or teardown. The tasks made in it go between the two."""

    def __init__(self, ends: Sequence[Linkable]) -> None:
        self._ends = list(ends)
        tasks = [task for end in ends for task in end.roots]
        if all(task.is_teardown for task in tasks):
            self._teardowns = tasks
            self._setups = _nearest(tasks, upstream=True)
        elif all(task.is_setup for task in tasks):
            self._setups = tasks
            self._teardowns = _nearest(tasks, upstream=False)
        else:
            raise DefinitionError("Only setups or teardowns can open a `with` block. Use as_setup() or as_teardown().")
        self._members: list[BaseOperator] = []

    def add_task(self, task: Linkable) -> None:
        self._members += task.roots

    def __enter__(self) -> Self:
        scope.brackets.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.brackets.pop()
        work = [task for task in self._members if not (task.is_setup or task.is_teardown)]
        first = [task for task in work if not task.upstream_task_ids] or work[:1]
        last = [task for task in work if not task.downstream_task_ids] or work[-1:]
        cross_downstream(self._setups, first)
        cross_downstream(last, self._teardowns)
        if scope.brackets:
            outer = scope.brackets[-1]
            cross_downstream([task for task in outer._setups if task not in self._setups], self._setups)
            cross_downstream(self._teardowns, [task for task in outer._teardowns if task not in self._teardowns])


def _nearest(tasks: list[BaseOperator], upstream: bool) -> list[BaseOperator]:
    """The closest setups above these tasks, or the closest teardowns below them."""
    seen = set(tasks)
    while tasks:
        tasks = [near for task in tasks for near in task.get_direct_relatives(upstream) if near not in seen]
        seen.update(tasks)
        if found := [task for task in tasks if (task.is_setup if upstream else task.is_teardown)]:
            return found
    return []


class Bracketing(Linkable):
    """A task or its result: it can be marked as a setup or teardown, and then open a `with` block."""

    def as_setup(self) -> Self:
        for task in self.roots:
            task.is_setup = True
        return self

    def as_teardown(self, *, setups: Any = (), on_failure_fail_dagrun: bool | None = None) -> Self:
        for task in self.roots:
            task.is_teardown = True
            task.trigger_rule = "all_done_setup_success"
            if on_failure_fail_dagrun is not None:
                task.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in _linkables(setups):
            for task in setup.roots:
                task.as_setup().set_downstream(self)
        return self

    def __enter__(self) -> Bracket:
        return Bracket([self]).__enter__()

    def __exit__(self, *_: object) -> None:
        scope.brackets[-1].__exit__()

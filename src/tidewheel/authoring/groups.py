"""Task groups."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import identifier, unknown_argument
from tidewheel.authoring.edges import Linkable
from tidewheel.authoring.exceptions import DefinitionError, DuplicateTaskIdFound
from tidewheel.authoring.expansion import Expansion, GroupArgument, Product, Rows

if TYPE_CHECKING:
    from tidewheel.authoring.dag import DAG
    from tidewheel.authoring.operator import BaseOperator

NESTED_MAPPING = "cannot be mapped inside a mapped task group. Build all the combinations in one task, and map once."


class TaskGroup(Linkable):
    """Prefixes the ids of the tasks made within it. A DAG's root group has no id."""

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: TaskGroup | None = None,
        dag: DAG | None = None,
        default_args: dict[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        dag = dag or (parent_group.dag if parent_group else scope.current_dag())
        if dag is None:
            raise DefinitionError(f"The task group {group_id!r} is in no DAG. Create it in a `with DAG(...)` block.")
        self.dag: DAG = dag
        self.prefix_group_id = prefix_group_id
        self.tooltip, self.ui_color, self.ui_fgcolor, self.doc_md = tooltip, ui_color, ui_fgcolor, doc_md
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.expansion: Expansion | None = None
        self.parent_group: TaskGroup | None = None
        self.group_id = self.label = group_id
        self.default_args: dict[str, Any] = dict(default_args or {})
        if group_id is None:
            return
        parent = self.parent_group = parent_group or scope.current_group(dag) or dag.task_group
        self.default_args = parent.default_args | self.default_args
        name = identifier("group id", group_id)
        if add_suffix_on_collision:
            name = dag.used_ids.free(parent.child_id(""), name)
        self.label = group_display_name or name
        self.group_id = parent.child_id(name)
        if self.group_id in dag.used_ids:
            scope.refuse(dag, DuplicateTaskIdFound(f"The id {self.group_id!r} is used twice. Rename the task group."))
        dag.used_ids.add(self.group_id)
        parent.children[self.group_id] = dag.task_group_dict[self.group_id] = self

    def __enter__(self) -> Self:
        scope.groups.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.groups.pop()

    def __iter__(self) -> Iterator[BaseOperator]:
        """Every task in the group, nested ones included."""
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                yield from child
            else:
                yield child

    iter_tasks = __iter__

    def __getitem__(self, label: str) -> BaseOperator | TaskGroup:
        return self.children[self.child_id(label)]

    get_child_by_label = __getitem__

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def mapped_group(self) -> TaskGroup | None:
        """This group or the one around it, if either is mapped."""
        if self.expansion or self.parent_group is None:
            return self if self.expansion else None
        return self.parent_group.mapped_group

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.group_id and self.prefix_group_id else label

    def add(self, task: BaseOperator) -> BaseOperator:
        """Move a task here. It keeps its id."""
        task.dag = self.dag
        if task.task_group is not None:
            task.task_group.children.pop(task.task_id, None)
        task.task_group = self
        self.children[task.task_id] = task
        return task

    def has_task(self, task: BaseOperator) -> bool:
        return any(member is task for member in self)

    @property
    def roots(self) -> list[BaseOperator]:
        members = {task.task_id: task for task in self}
        return [task for task in members.values() if members.keys().isdisjoint(task.upstream_task_ids)]

    @property
    def leaves(self) -> list[BaseOperator]:
        """The last tasks that do work: what follows a group does not wait for its teardowns."""
        members = {task.task_id: task for task in self}

        def followers(task: BaseOperator) -> list[BaseOperator]:
            return [members[name] for name in task.downstream_task_ids if name in members]

        def is_last(task: BaseOperator) -> bool:
            after = followers(task)
            if not all(other.is_teardown for other in after):
                return False
            # A setup that is joined only to its teardown is no leaf, and nor is work that goes on after a teardown.
            return not after or (not task.is_setup and all(is_last(other) for other in after))

        return [task for task in members.values() if not task.is_teardown and is_last(task)]

    def get_roots(self) -> Iterator[BaseOperator]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator[BaseOperator]:
        return iter(self.leaves)


class GroupFactory:
    """A function under `@task_group`. Each call makes a group."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any], fixed: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._options: dict[str, Any] = {"group_id": function.__name__, "add_suffix_on_collision": True, **options}
        self._fixed = fixed

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._build(TaskGroup(**self._options), args, kwargs)

    def _build(self, group: TaskGroup, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with group:
            result = self.function(*args, **self._fixed, **kwargs)
        return group if result is None else result

    def override(self, **options: Any) -> GroupFactory:
        return GroupFactory(self.function, self._options | options, self._fixed)

    def partial(self, **kwargs: Any) -> GroupFactory:
        return GroupFactory(self.function, self._options, self._fixed | kwargs)

    def expand(self, **kwargs: Any) -> Any:
        expansion = Product(kwargs)
        known = inspect.signature(self.function).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values()):
            for name in kwargs.keys() - known.keys():
                raise DefinitionError(unknown_argument(f"{self.function.__name__}()", name, known))
        return self._expand(expansion, {name: GroupArgument(expansion, name) for name in kwargs})

    def expand_kwargs(self, kwargs: Any) -> Any:
        expansion = Rows(kwargs)
        arguments = {
            name: GroupArgument(expansion, name, None if parameter.default is parameter.empty else parameter.default)
            for name, parameter in inspect.signature(self.function).parameters.items()
            if name not in self._fixed
        }
        return self._expand(expansion, arguments)

    def _expand(self, expansion: Expansion, arguments: dict[str, Any]) -> Any:
        group = TaskGroup(**self._options)
        if group.mapped_group:
            scope.refuse(group.dag, f"The task group {group.group_id!r} {NESTED_MAPPING}")
        group.expansion = expansion
        result = self._build(group, (), arguments)
        group.set_upstream(list(expansion.results()))
        return result


def task_group(python_callable: Callable[..., Any] | str | None = None, **options: Any) -> Any:
    """Turn a function that makes tasks into a factory of task groups."""
    if callable(python_callable):
        return GroupFactory(python_callable, options, {})
    if python_callable is not None:
        options["group_id"] = python_callable
    return lambda function: GroupFactory(function, options, {})

"""Mapped tasks: `Operator.partial(...).expand(...)`."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import unknown_argument
from tidewheel.authoring.defaults import accepted_arguments, defaults_for
from tidewheel.authoring.exceptions import AirflowException, DefinitionError
from tidewheel.authoring.expansion import Expansion, Product, Rows
from tidewheel.authoring.groups import NESTED_MAPPING
from tidewheel.authoring.operator import BaseOperator

if TYPE_CHECKING:
    from tidewheel.authoring.context import Context

_BASE_ARGUMENTS = frozenset(inspect.signature(BaseOperator.__init__).parameters) - {"self", "others"}
_OLD_ARGUMENTS = frozenset({"task_concurrency", "provide_context"})
_READ_BY_THE_TASK = frozenset({"params", "do_xcom_push", "multiple_outputs", "executor_config", "map_index_template"})
_PLACE = ("task_id", "task_group", "_dag", "upstream_task_ids", "downstream_task_ids", "is_setup", "is_teardown")


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        self.operator_class = operator_class
        self.kwargs = kwargs
        self._check_names(kwargs)

    def _check_names(self, names: Iterable[str]) -> None:
        known = accepted_arguments(self.operator_class)
        for name in names:
            if name not in known and name not in _OLD_ARGUMENTS:
                raise DefinitionError(unknown_argument(self.operator_class.__name__, name, known))

    def expand(self, **mapped: Any) -> MappedOperator:
        self._check_names(mapped)
        for name in mapped:
            if name in self.kwargs:
                raise DefinitionError(f"{name!r} is in both partial() and expand(). Remove it from one.")
            if name in _BASE_ARGUMENTS - _READ_BY_THE_TASK:
                raise DefinitionError(f"{name!r} is the same for every instance of a task. Move it to partial().")
        return self.map_over(Product(mapped))

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        return self.map_over(Rows(kwargs), strict=strict)

    def map_over(self, expansion: Expansion, *, strict: bool = True, into_op_kwargs: bool = False) -> MappedOperator:
        base = {name: value for name, value in self.kwargs.items() if name in _BASE_ARGUMENTS | _OLD_ARGUMENTS}
        return MappedOperator(_plan=(self, expansion, strict, into_op_kwargs), **base)


class MappedOperator(BaseOperator):
    """Holds a mapped task's place in the DAG. The real operator is made when an instance runs."""

    expansion: Expansion

    def __init__(self, *, _plan: tuple[OperatorPartial, Expansion, bool, bool], **kwargs: Any) -> None:
        partial, self.expansion, self._strict, self._into_op_kwargs = _plan
        self.operator_class = partial.operator_class
        self.partial_kwargs = partial.kwargs
        self.is_sensor = self.operator_class.is_sensor
        self._default_args = defaults_for(kwargs)
        super().__init__(**kwargs)
        if self.mapped_group:
            scope.refuse(self._dag, f"Task {self.task_id!r} {NESTED_MAPPING}")

    @property
    def task_type(self) -> str:
        return self.operator_class.__name__

    @property
    def operator_name(self) -> str:
        return getattr(self.operator_class, "custom_operator_name", None) or self.task_type

    def own_argument(self, name: str) -> Any:
        return self.partial_kwargs.get(name, self._default_args.get(name))

    def result_holders(self) -> list[Any]:
        return [self.expansion.value, *(self.partial_kwargs.get(name) for name in self.operator_class.template_fields)]

    def prepare_to_run(self, context: Context) -> BaseOperator:
        mapped = self.expansion.arguments(context)
        kwargs = {name: value for name, value in self.partial_kwargs.items() if name not in ("dag", "task_group")}
        target = kwargs
        if self._into_op_kwargs:
            target = kwargs["op_kwargs"] = dict(kwargs["op_kwargs"])
        if self._strict and (twice := mapped.keys() & target.keys()):
            raise AirflowException(f"{min(twice)!r} is in both partial() and expand_kwargs(). Remove it from one.")
        target.update(mapped)
        task: BaseOperator = self.operator_class.detached(**kwargs | {"default_args": self._default_args})
        for name in _PLACE:
            setattr(task, name, getattr(self, name))
        task.expansion = self.expansion
        task.pre_execute_hooks = self.pre_execute_hooks
        task.params.declared = self.params.declared | task.params.declared
        ti = context["ti"]
        ti.task = context["task"] = task
        ti.verbatim = [value for name, value in mapped.items() if self.expansion.is_verbatim(name, context)]
        if "params" in mapped and not self._into_op_kwargs:
            context.forget("params")
        return task.prepare_to_run(context)

"""TaskFlow: `@task` and its kinds, `@setup` and `@teardown`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, get_origin

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import NOTSET, unknown_argument
from tidewheel.authoring.context import KEYS, Context
from tidewheel.authoring.edges import Bracket, Linkable
from tidewheel.authoring.exceptions import AirflowException, AirflowSkipException, DefinitionError
from tidewheel.authoring.expansion import Expansion, Product, Rows
from tidewheel.authoring.mapping import OperatorPartial
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.operators.bash import BashOperator
from tidewheel.authoring.operators.python import BranchPythonOperator, CallsPython, PythonOperator, ShortCircuitOperator
from tidewheel.authoring.references import Result
from tidewheel.authoring.sensors.python import PythonSensor
from tidewheel.authoring.templates import Renderer

_MAPPING_ANNOTATION = re.compile(r"(\w+\.)*(dict|Dict|Mapping|MutableMapping|defaultdict|OrderedDict)(\[.*\])?")


class DecoratedOperator(CallsPython):
    """Mixed into the operator behind a decorator."""

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        # Airflow 3 leaves out the dates of a run that has none, and a function that asks for one gets None.
        asked = inspect.signature(self.python_callable).parameters
        absent = [name for name in list(asked)[len(self.op_args) :] if name in KEYS and name not in context]
        required = {name: None for name in absent if asked[name].default is inspect.Parameter.empty}
        return {**required, **super().determine_kwargs(context)}


class _PythonDecoratedOperator(DecoratedOperator, PythonOperator):
    custom_operator_name = "@task"


class _BranchPythonDecoratedOperator(DecoratedOperator, BranchPythonOperator):
    custom_operator_name = "@task.branch"


class _ShortCircuitDecoratedOperator(DecoratedOperator, ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"


class DecoratedSensorOperator(DecoratedOperator, PythonSensor):
    custom_operator_name = "@task.sensor"


class _BashDecoratedOperator(DecoratedOperator, BashOperator):
    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = (*CallsPython.template_fields, *BashOperator.template_fields)

    def __init__(self, **kwargs: Any) -> None:
        kwargs["bash_command"] = None
        if not kwargs.get("output_processor"):
            # The result is then one line of text.
            kwargs["multiple_outputs"] = False
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        self.bash_command = self.call(context)
        if not isinstance(self.bash_command, str) or not self.bash_command.strip():
            raise AirflowException(f"@task.bash must return a command, and returned {self.bash_command!r:.60}.")
        Renderer(self, self.dag, context).render_fields(self, ["bash_command"])
        return super().execute(context)


def _returns_mapping(function: Callable[..., Any]) -> bool:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        if _MAPPING_ANNOTATION.fullmatch(annotation):
            return True
        annotation = getattr(function, "__globals__", {}).get(annotation)
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and issubclass(cls, Mapping)


class TaskFactory:
    """A function under `@task`. Each call makes a task, and gives its result."""

    def __init__(
        self, function: Callable[..., Any], operator_class: type[BaseOperator], options: dict[str, Any]
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.operator_class = operator_class
        self.kwargs = options
        self.fixed: dict[str, Any] = {}
        self.marks: list[Callable[[BaseOperator], object]] = []
        """Applied to each task that is made."""
        self._name = getattr(function, "__name__", type(function).__name__)

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def _copy(self, options: dict[str, Any], fixed: dict[str, Any]) -> TaskFactory:
        twin = TaskFactory(self.function, self.operator_class, self.kwargs | options)
        twin.fixed, twin.marks = self.fixed | fixed, list(self.marks)
        return twin

    def override(self, **options: Any) -> TaskFactory:
        return self._copy(options, {})

    def partial(self, **kwargs: Any) -> TaskFactory:
        return self._copy({}, kwargs)

    def _options(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        options = {"task_id": self._name, **self.kwargs, "python_callable": self.function, "op_args": args}
        options["op_kwargs"] = {**(self.kwargs.get("op_kwargs") or {}), **self.fixed, **kwargs}
        if options.get("multiple_outputs") is None:
            options["multiple_outputs"] = _returns_mapping(self.function)
        if self.function.__doc__ and not any(name.startswith("doc") for name in options):
            options["doc_md"] = inspect.cleandoc(self.function.__doc__)
        group = options.get("task_group")
        dag = options.get("dag") or (group.dag if group else scope.current_dag())
        if dag is not None and isinstance(options["task_id"], str):
            group = group or scope.current_group(dag) or dag.task_group
            options["task_id"] = dag.used_ids.free(group.child_id(""), options["task_id"])
        return options

    def _finish(self, task: BaseOperator, args: Sequence[Any], names: Sequence[str], complete: bool) -> Result:
        if fault := self._fault(args, names, complete):
            scope.refuse(task.get_dag(), fault)
        for mark in self.marks:
            mark(task)
        return task.output

    def _fault(self, args: Sequence[Any], names: Sequence[str], complete: bool) -> str | None:
        known = self._signature.parameters
        try:
            bound = self._signature.bind_partial(*args, **dict.fromkeys(names)).arguments
        except TypeError as error:
            unknown = [name for name in names if name not in known]
            if unknown:
                return unknown_argument(f"{self._name}()", unknown[0], known)
            return f"{self._name}() cannot be called like this: {error}. Correct the call."
        for name, parameter in known.items() if complete else ():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if parameter.default is parameter.empty and not variadic and name not in bound and name not in KEYS:
                return f"{self._name}() needs the argument {name!r}. Pass it."
        return None

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        options = self._options(args, kwargs)
        return self._finish(self.operator_class(**options), args, list(options["op_kwargs"]), complete=True)

    def expand(self, **kwargs: Any) -> Result:
        for name in kwargs.keys() & self.fixed.keys():
            raise DefinitionError(f"{name!r} is in both partial() and expand(). Remove it from one.")
        return self._expand(Product(kwargs), list(kwargs), strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Result:
        return self._expand(Rows(kwargs), [], strict)

    def _expand(self, expansion: Expansion, names: list[str], strict: bool) -> Result:
        options = self._options((), {})
        task = OperatorPartial(self.operator_class, options).map_over(expansion, strict=strict, into_op_kwargs=True)
        return self._finish(task, (), [*options["op_kwargs"], *names], complete=bool(names))


def task_decorator_factory(
    python_callable: Callable[..., Any] | None = None, *, decorated_operator_class: type[BaseOperator], **options: Any
) -> Any:
    if python_callable is None:
        return lambda function: TaskFactory(function, decorated_operator_class, options)
    if not callable(python_callable):
        raise DefinitionError(f"@task takes its options by name. Write @task(task_id={python_callable!r}).")
    return TaskFactory(python_callable, decorated_operator_class, options)


KINDS = {
    "python": f"{__name__}:_PythonDecoratedOperator",
    "bash": f"{__name__}:_BashDecoratedOperator",
    "branch": f"{__name__}:_BranchPythonDecoratedOperator",
    "branch_python": f"{__name__}:_BranchPythonDecoratedOperator",
    "sensor": f"{__name__}:DecoratedSensorOperator",
    "short_circuit": f"{__name__}:_ShortCircuitDecoratedOperator",
    "virtualenv": "tidewheel.authoring.operators.virtualenv:_VirtualenvDecorated",
    "external_python": "tidewheel.authoring.operators.virtualenv:_ExternalDecorated",
    "branch_virtualenv": "tidewheel.authoring.operators.virtualenv:_BranchVirtualenvDecorated",
    "branch_external_python": "tidewheel.authoring.operators.virtualenv:_BranchExternalDecorated",
}
"""The operator behind each `@task.<kind>`, imported on first use."""


class _Task:
    """`@task`, and `@task.<kind>`."""

    def __call__(self, python_callable: Callable[..., Any] | None = None, **options: Any) -> Any:
        return self.python(python_callable, **options)

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind not in KINDS:
            from tidewheel.authoring.providers.registry import task_decorator

            if not kind.startswith("_") and (theirs := task_decorator(kind)):
                return theirs
            remedy = scope.suggestion(kind, KINDS, f"Use one of {', '.join(KINDS)}.")
            raise AttributeError(f"@task.{kind} is not supported. {remedy}")
        module, _, name = KINDS[kind].partition(":")
        return functools.partial(task_decorator_factory, decorated_operator_class=getattr(import_module(module), name))

    def run_if(self, condition: Callable[[Context], object], skip_message: str | None = None) -> Callable[[Any], Any]:
        return self.skip_if(lambda context: not condition(context), skip_message)

    def skip_if(self, condition: Callable[[Context], object], skip_message: str | None = None) -> Callable[[Any], Any]:
        def check(context: Context) -> None:
            if condition(context):
                raise AirflowSkipException(skip_message or "The task's condition says so.")

        return lambda function: _marked(function, lambda made: made.pre_execute_hooks.insert(0, check))


task = _Task()


def _marked(function: Any, mark: Callable[[BaseOperator], object]) -> TaskFactory:
    if hasattr(function, "expand") and not isinstance(function, TaskFactory):
        raise DefinitionError("This decorator is for a task, not a task group. Put it on a task within the group.")
    factory: TaskFactory = function if isinstance(function, TaskFactory) else task(function)
    factory.marks.append(mark)
    return factory


def setup(function: Any) -> TaskFactory:
    return _marked(function, BaseOperator.as_setup)


def teardown(function: Any = NOTSET, *, on_failure_fail_dagrun: bool = False) -> Any:
    if function is NOTSET:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    return _marked(function, lambda made: made.as_teardown(on_failure_fail_dagrun=on_failure_fail_dagrun))


class context_wrapper(list[Linkable]):
    """Lets a list of setups or teardowns open a `with` block."""

    def __enter__(self) -> Bracket:
        return Bracket(self).__enter__()

    def __exit__(self, *_: object) -> None:
        scope.brackets[-1].__exit__()

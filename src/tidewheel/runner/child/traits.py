"""Looks into a loaded file's tasks on behalf of the migration report."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from tidewheel.authoring.deferral import unasked
from tidewheel.authoring.mapping import MappedOperator
from tidewheel.authoring.operator import BaseOperator
from tidewheel.compat.loading import LoadedFile
from tidewheel.model.traits import Traits


def traits_of(loaded: LoadedFile, root: Path) -> tuple[Traits, ...]:
    return tuple(_traits(task, root) for dag in loaded.dags.values() for task in dag.tasks)


def _traits(task: BaseOperator, root: Path) -> Traits:
    mapped = isinstance(task, MappedOperator)
    kind = task.operator_class if isinstance(task, MappedOperator) else type(task)
    values = dict(task.partial_kwargs if isinstance(task, MappedOperator) else vars(task))
    if mapped and isinstance(literals := getattr(task.expansion, "value", None), Mapping):
        values |= literals
    fields = {name: tuple(_texts(values.get(name))) for name in task.template_fields or kind.template_fields}
    functions = (
        _source(each, root) for each in (values.get("python_callable"), kind.execute, getattr(kind, "poke", None))
    )
    return Traits(
        task.dag_id,
        task.task_id,
        classes=tuple(f"{each.__module__}.{each.__name__}" for each in kind.__mro__ if "airflow" in each.__module__),
        arguments={name: (*texts, *_scripts(task, kind, texts)) for name, texts in fields.items() if texts},
        connections=tuple(value for name, value in values.items() if name.endswith("conn_id") and type(value) is str),
        functions=tuple(filter(None, functions)),
        defers=bool(values.get("deferrable") is True or unasked.applies(task) or task.dag_links()),
    )


def _texts(value: object, depth: int = 4) -> Iterator[str]:
    if isinstance(value, str | Path):
        yield str(value)
    elif depth and isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item, depth - 1)


def _scripts(task: BaseOperator, kind: type[BaseOperator], names: tuple[str, ...]) -> Iterator[str]:
    for name in names:
        if name.endswith(tuple(kind.template_ext)):
            with suppress(Exception):  # The task says so itself, if its file is missing.
                environment = task.get_template_env()
                assert environment.loader
                yield environment.loader.get_source(environment, name)[0]


def _source(function: object, root: Path) -> tuple[str, int] | None:
    while isinstance(function, partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if code is None or not Path(code.co_filename).is_relative_to(root):
        return None
    return str(Path(code.co_filename).relative_to(root)), code.co_firstlineno

"""Airflow's plugins, of which only macros change what a DAG does."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

from tidewheel.authoring import macros


class AirflowPlugin:
    name: ClassVar[str | None] = None
    macros: ClassVar[Sequence[Callable[..., Any]]] = ()

    def __init_subclass__(cls) -> None:
        if cls.name and cls.macros:
            setattr(macros, cls.name, SimpleNamespace(**{macro.__name__: macro for macro in cls.macros}))


class BaseOperatorLink:
    """A button in Airflow's web UI."""

    operators: ClassVar[Sequence[type]] = ()

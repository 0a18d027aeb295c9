"""Airflow's metadata database. Its names import, so that a helper which uses it in one function serves the rest."""

from typing import Any, NoReturn

from tidewheel.authoring.exceptions import AirflowFailException


class _Absent(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise AirflowFailException(
            f"{cls.__name__} needs Airflow's metadata database, and Tidewheel has none. "
            "Use Variable, Connection, XCom and DagRun.find, or the REST API."
        )

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "template_fields":
            raise AttributeError(name)
        cls()


def __getattr__(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Absent(name, (), {})

"""What Airflow has and we do not. The names import, so that a file or helper which leaves them unused still loads."""

from typing import Any, NoReturn

from tidewheel.authoring.exceptions import AirflowFailException


def no_database(name: str) -> AirflowFailException:
    return AirflowFailException(
        f"{name} needs Airflow's metadata database, and Tidewheel has none. "
        "Use Variable, Connection, XCom and DagRun.find, or the REST API."
    )


class _Absent(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        if issubclass(cls, SubDagOperator):
            raise AirflowFailException("SubDAGs do not run here, as they do not on Airflow 3. Use a TaskGroup.")
        raise no_database(cls.__name__)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") or name == "template_fields":
            raise AttributeError(name)
        cls()


class SubDagOperator(metaclass=_Absent): ...


def __getattr__(name: str) -> type:
    if name.startswith("_"):
        raise AttributeError(name)
    return _Absent(name, (), {})

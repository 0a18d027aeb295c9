"""Provider classes that have been removed, on top of what replaced them.

A class is made when it is first asked for, since its successor's provider may not be installed.
"""

import inspect
from pkgutil import resolve_name
from typing import Any

_SQL_OPERATORS = {
    "ExasolOperator": ("exasol_conn_id", "exasol_default"),
    "JdbcOperator": ("jdbc_conn_id", "jdbc_default"),
    "MsSqlOperator": ("mssql_conn_id", "mssql_default"),
    "MySqlOperator": ("mysql_conn_id", "mysql_default"),
    "OracleOperator": ("oracle_conn_id", "oracle_default"),
    "PostgresOperator": ("postgres_conn_id", "postgres_default"),
    "RedshiftSQLOperator": ("redshift_conn_id", "redshift_default"),
    "SnowflakeOperator": ("snowflake_conn_id", "snowflake_default"),
    "SqliteOperator": ("sqlite_conn_id", "sqlite_default"),
    "TrinoOperator": ("trino_conn_id", "trino_default"),
}
_HOOK_ARGUMENTS = {
    "PostgresOperator": ("runtime_parameters",),
    "SnowflakeOperator": ("warehouse", "database", "role", "schema", "authenticator", "session_parameters"),
}


def _sql_operator(name: str) -> type:
    base: Any = resolve_name("airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator")
    field, default = _SQL_OPERATORS[name]
    own = _HOOK_ARGUMENTS.get(name, ())

    def init(self: Any, **kwargs: Any) -> None:
        conn_id = kwargs.pop(field, None) or kwargs.get("conn_id") or default
        given = {key: value for key in own if (value := kwargs.pop(key, None)) is not None}
        if settings := given.pop("runtime_parameters", None):
            given["options"] = " ".join("-c " + f"{k}={v}".replace(" ", "\\ ") for k, v in settings.items())
        kwargs |= {"conn_id": conn_id, "hook_params": {**given, **(kwargs.get("hook_params") or {})}}
        base.__init__(self, **kwargs)
        setattr(self, field, conn_id)

    # `default_args` reach only the arguments that a signature names.
    named = [inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY, default=None) for each in (field, "conn_id", *own)]
    self, rest = inspect.signature(init).parameters.values()
    init.__signature__ = inspect.Signature([self, *named, rest])  # type: ignore[attr-defined]
    return type(base)(name, (base,), {"__init__": init, "__module__": __name__})  # type: ignore[no-any-return]


def _prefix_sensor() -> type:
    base: Any = resolve_name("airflow.providers.amazon.aws.sensors.s3.S3KeySensor")

    class S3PrefixSensor(base):  # type: ignore[misc]
        template_fields = ("prefix", *base.template_fields)

        def __init__(self, *, prefix: str | list[str], delimiter: str = "/", **kwargs: Any) -> None:
            super().__init__(bucket_key="", **kwargs | {"deferrable": False})
            self.prefix, self.delimiter = prefix, delimiter

        def poke(self, context: Any) -> bool:
            prefixes = [self.prefix] if isinstance(self.prefix, str) else self.prefix
            return all(self.hook.check_for_prefix(each, self.delimiter, self.bucket_name) for each in prefixes)

    return S3PrefixSensor


def __getattr__(name: str) -> type:
    if name != "S3PrefixSensor" and name not in _SQL_OPERATORS:
        raise AttributeError(name)
    made = globals()[name] = _sql_operator(name) if name in _SQL_OPERATORS else _prefix_sensor()
    return made

"""The default providers load on our classes, and old names lead to their successors."""

from importlib import import_module
from pathlib import Path

import pytest
from tests import servers

import tidewheel as tw
from tidewheel.authoring.connections import WithPassword
from tidewheel.compat import DEFAULT_PROVIDERS, hook

NOT_INSTALLED = ("mysql", "sftp", "slack", "snowflake", "ssh", "cncf")


def test_every_operator_and_sensor_of_the_default_set_imports():
    files = [file for kind in ("operators", "sensors") for file in Path(DEFAULT_PROVIDERS).rglob(f"{kind}/[a-z]*.py")]
    modules = [".".join(file.relative_to(DEFAULT_PROVIDERS).with_suffix("").parts) for file in files]
    failures = set()
    for module in modules:
        try:
            import_module(module)
        except ModuleNotFoundError as error:
            failures.add(error.name)
    assert len(modules) > 50
    assert failures == {"airflow.providers.cncf", "sagemaker_studio"}


def test_every_former_name_of_an_installed_provider_resolves():
    rows = [(module, name, home) for module, names in hook.table().items() for name, (home, _) in names.items()]
    for module, name, home in rows:
        if home.endswith(".successors") or (home.startswith("airflow.") and home.split(".")[2] not in NOT_INSTALLED):
            assert isinstance(getattr(import_module(module), name), type)


@pytest.fixture(scope="module")
def database():
    with servers.postgresql() as uri:
        yield uri


def test_postgres_under_its_old_names(bench, database):
    from airflow.hooks.postgres_hook import PostgresHook
    from airflow.operators.sql import SQLValueCheckOperator
    from airflow.providers.postgres.operators.postgres import PostgresOperator
    from airflow.sensors.sql import SqlSensor

    def make():
        tw.chain(
            PostgresOperator(task_id="create", sql=["create table t (day date)", "insert into t values ('{{ ds }}')"]),
            SqlSensor(task_id="sense", conn_id="db", sql="select count(*) from t"),
            SQLValueCheckOperator(task_id="check", conn_id="db", sql="select count(*) from t", pass_value=1),
            PostgresOperator(task_id="show", sql="show search_path", runtime_parameters={"search_path": "a, b"}),
            tw.task(task_id="hook")(lambda: str(PostgresHook("db", schema="postgres").get_first("table t")[0]))(),
        )

    bench.connect("db", database)
    run = bench.alone(make, default_args={"postgres_conn_id": "db"})
    assert run.state == "success", run.errors
    assert (run.results["hook"], [list(row) for row in run.results["show"]]) == ("2026-03-02", [["a, b"]])


def test_sqlite_mapped_and_through_its_providers_decorator(bench, tmp_path):
    from airflow.providers.sqlite.operators.sqlite import SqliteOperator

    def make():
        SqliteOperator.partial(task_id="each", sqlite_conn_id="db").expand(sql=["select 1", "select 2"])
        tw.task.sql(task_id="decorated", conn_id="db")(lambda: "select '{{ ds }}'")()

    bench.connect("db", f'{{"conn_type": "sqlite", "host": "{tmp_path}/db"}}')
    results = bench.alone(make).results
    assert ([rows[0][0] for rows in results["each"]], results["decorated"][0][0]) == ([1, 2], "2026-03-02")


def test_simple_http_operator(bench):
    from airflow.providers.http.operators.http import SimpleHttpOperator

    with servers.web(lambda request: request.path) as port:
        bench.connect("http_default", f"http://127.0.0.1:{port}")
        assert bench.alone(lambda: SimpleHttpOperator(task_id="t", endpoint="{{ ds }}")).results["t"] == '"/2026-03-02"'


def test_an_old_argument_reaches_its_successor():
    from airflow.providers.amazon.aws.operators.athena import AWSAthenaOperator

    assert AWSAthenaOperator(task_id="t", query="", max_tries=7).max_polling_attempts == 7


def test_old_arguments_of_waiters_are_converted_or_dropped():
    from airflow.providers.amazon.aws.operators.ecs import EcsDeregisterTaskDefinitionOperator
    from airflow.providers.amazon.aws.operators.emr import EmrCreateJobFlowOperator

    flow = EmrCreateJobFlowOperator(task_id="t", waiter_countdown=600, waiter_check_interval_seconds=30)
    assert (flow.waiter_delay, flow.waiter_max_attempts) == (30, 20)
    EcsDeregisterTaskDefinitionOperator(task_id="t", task_definition="d", wait_for_completion=True)


def test_a_token_that_a_dag_gives_replaces_a_connections_password(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_CHAT", "http://:stored-token@chat.example")
    found = [tw.BaseHook.get_connection(WithPassword(base, "given-token")) for base in ("chat", None)]
    assert [(each.host, each.password) for each in found] == [("chat.example", "given-token"), (None, "given-token")]


def test_a_connection_of_an_unknown_type_names_the_package(bench):
    bench.connect("db", "mysql://127.0.0.1/db")
    with pytest.raises(tw.AirflowException, match=r"apache-airflow-providers-mysql, to requirements\.txt"):
        tw.BaseHook.get_hook("db")

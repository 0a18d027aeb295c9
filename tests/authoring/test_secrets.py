"""Variables and Connections: where they are read from, and that their secrets stay out of sight."""

import json

import boto3
import pytest

from tidewheel import DAG, BaseHook, BashOperator, Connection, Variable, task
from tidewheel.authoring import xcom
from tidewheel.local import oneshot
from tidewheel.model.views import TriggerRequest

PASSWORD = "p@ss/w0rd x"


def test_the_environment_comes_before_the_vault(tidewheel, monkeypatch):
    tidewheel.variables.set("stage", "vault")
    assert Variable.get("stage") == "vault"
    monkeypatch.setenv("AIRFLOW_VAR_STAGE", "environment")
    assert Variable.get("stage") == "environment"


def test_a_file_that_reads_a_variable_as_it_loads_is_volatile(tidewheel, parse):
    tidewheel.variables.set("tables", ["a", "b"])
    parsed = parse("""
        with DAG("d", schedule=None):
            for name in Variable.get("tables", deserialize_json=True):
                EmptyOperator(task_id=name)
    """)
    assert ([node.task_id for node in parsed.graphs[0].nodes], parsed.volatile) == (["a", "b"], True)
    assert not parse("d = DAG('d', schedule=None)").volatile


def test_a_missing_one_names_the_remedy(tidewheel, parse):
    assert "AIRFLOW_VAR_STAGE" in parse("Variable.get('stage')").errors[0].message
    assert "AIRFLOW_CONN_DB" in parse("BaseHook.get_connection('db')").errors[0].message


def test_a_task_sets_a_variable_for_later_runs(tidewheel):
    with DAG("count", schedule=None) as dag:

        @task
        def count():
            Variable.set("n", Variable.get("n", 0, deserialize_json=True) + 1, serialize_json=True)

        count()
    tidewheel.run(dag)
    tidewheel.run(dag)
    assert tidewheel.variables.get("n").value == "2"


@pytest.mark.parametrize(
    "fields",
    [
        {"conn_type": "postgres", "host": "db", "port": 5432, "login": "me", "password": PASSWORD, "schema": "a/b"},
        {"conn_type": "http", "host": "https://example.com", "extra": '{"a": "1 2"}'},
        {"conn_type": "google_cloud", "host": "/tmp/Socket", "extra": '{"a": {"b": [1]}}'},
    ],
)
def test_a_connection_survives_both_spellings(fields):
    made = Connection("c", **fields)
    for again in (Connection.from_uri(made.get_uri()), Connection.from_json(made.as_json())):
        assert {name: getattr(again, name) for name in fields} == fields


def test_secrets_stay_out_of_logs_errors_and_rendered_fields(tidewheel):
    tidewheel.connections.set("db", {"conn_type": "postgres", "password": PASSWORD, "extra": {"api_key": "key-123456"}})
    tidewheel.variables.set("slack_token", "xoxb-123456")
    tidewheel.variables.set("settings", {"region": "eu-west-1", "password": "nested-123456"})
    with DAG("secrets", schedule=None) as dag:
        everything = (
            "{{ conn.db.password }} {{ conn.db.get_uri() }} {{ var.value.slack_token }} {{ var.json.settings }}"
        )
        BashOperator(task_id="shell", bash_command=f'echo "{everything}"; false')

        @task
        def python():
            raise ValueError(BaseHook.get_connection("db").as_json())

        python()
    run = tidewheel.run(dag)
    rendered = tidewheel.service.tasks.get(run.dag_id, run.run_id, "shell")
    shown = json.dumps([run.log("shell"), run.log("python"), run.errors, str(rendered), str(tidewheel.alerts)])
    assert "eu-west-1" in str(rendered)
    assert "***" in run.errors["python"]
    for secret in ("w0rd", "key-123456", "xoxb-123456", "nested-123456"):
        assert secret not in shown


PASSING = """
from airflow.sdk import DAG, BaseHook, task

with DAG("passing", params={"api_key": "param-123456"}):

    @task
    def read():
        db = BaseHook.get_connection("db")
        return [(db.password, db.get_uri())]

    @task
    def use(pair, params):
        print(len(pair[0]), pair, params)
        raise ValueError(pair, params)

    use.expand(pair=read())
"""


def test_a_secret_stays_hidden_after_it_is_passed_on_or_sent_in(write, monkeypatch):
    """Each task has its own process here, so the second knows only what the XCom tells it."""
    monkeypatch.setenv("AIRFLOW_CONN_DB", json.dumps({"conn_type": "postgres", "host": "db", "password": PASSWORD}))
    with oneshot.load(write({"passing.py": PASSING})) as bench:
        run = bench.run(TriggerRequest("passing", conf={"login": {"password": "conf-123456", "user": "ana"}}))
        ids = run.dag_id, run.run_id
        shown = bench.service.tasks.log(*ids, "use", 0).text + str(bench.service.tasks.get(*ids, "use", 0))
        (row,) = bench.service.runs.xcoms(*ids)
    assert shown.startswith(f"{len(PASSWORD)} ") and "ValueError" in shown and "ana" in shown
    assert "123456" not in shown and "w0rd" not in shown
    assert xcom.shown(row.value) == [["***", "postgres://:***@db"]]
    assert xcom.plain(row.value)[0][0] == PASSWORD


def test_a_secret_read_while_loading_is_not_stored_with_the_dag(tidewheel, parse):
    tidewheel.variables.set("api_token", "token-123456")
    (graph,) = parse("""
        url = "https://example.com/?key=" + Variable.get("api_token")
        d = DAG("d", schedule=None, doc_md=url, description=url, params={"url": url, "password": "123456", "n": 1})
    """).graphs
    assert "123456" not in repr(graph)
    assert graph.params == {"url": {"concealed": True}, "password": {"concealed": True}, "n": {"default": 1}}


def test_a_secret_stays_out_of_a_load_error(tidewheel, parse):
    tidewheel.variables.set("db_password", PASSWORD)
    [error] = parse("int(Variable.get('db_password'))").errors
    assert "***" in error.message
    assert "w0rd" not in error.message


@pytest.mark.parametrize("secret", ["two  spaces-123456", "first-123456\nsecond", "back\\slash-123456", "é\"'-123456"])
def test_a_secret_is_hidden_however_an_error_spells_it(tidewheel, secret):
    tidewheel.variables.set("api_token", secret)
    with DAG("secrets", schedule=None) as dag:
        for name, spell in {"plain": str, "repr": repr, "json": json.dumps, "cut": lambda s: "x" * 1990 + s}.items():

            @task(task_id=name)
            def fail(spell=spell):
                raise ValueError(spell(Variable.get("api_token")))

            fail()
    run = tidewheel.run(dag)
    for name, error in run.errors.items():
        assert "123456" not in error + run.log(name)
        assert secret[:3] not in error


def test_a_connection_that_cannot_be_read_does_not_show_its_password(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DB", "postgres://me:hunter2/x@db:5432")
    with pytest.raises(Exception, match="percent-encode") as caught:
        Connection.get("db")
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


def test_backend_kwargs_say_where_to_look_first(tidewheel_on_moto, monkeypatch):
    options = {"variables_prefix": "/team/vars", "connections_prefix": "team", "variables_lookup_pattern": "^s"}
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND_KWARGS", json.dumps(options))
    for name in ("stage", "other"):
        boto3.client("ssm").put_parameter(Name=f"/team/vars/{name}", Value="theirs", Type="String")
    boto3.client("secretsmanager").create_secret(Name="team/db", SecretString='{"engine": "postgresql", "user": "me"}')
    for name in ("stage", "other", "set_here"):
        Variable.set(name, "ours")
    assert [Variable.get(name) for name in ("stage", "other", "set_here")] == ["theirs", "ours", "ours"]
    assert Connection.get("db").get_uri() == "postgres://me@"


def test_another_secrets_backend_is_refused_before_a_default_is_used(tidewheel, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "airflow.providers.hashicorp.secrets.vault.VaultBackend")
    with pytest.raises(Exception, match="VaultBackend"):
        Variable.get("stage", "dev")

"""What DAG repositories commonly do, beyond what Airflow's manual shows."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tidewheel import DAG, BaseOperator, BashOperator, Connection, task
from tidewheel.compat import folder
from tidewheel.compat.loading import load_file

DAY = datetime(2024, 1, 2, tzinfo=UTC)


def test_what_we_lack_may_be_imported_and_left_unused(parse):
    parsed = parse("""
        from airflow import conf, configuration, settings
        from airflow.api.client.local_client import Client
        from airflow.jobs.base_job import BaseJob
        from airflow.models.serialized_dag import SerializedDagModel
        from airflow.models.taskinstance import Context
        from airflow.operators.subdag import SubDagOperator
        from airflow.utils.dates import days_ago, timedelta
        dag = DAG("d", description=configuration.get("operators", "default_owner"))
    """)
    assert (parsed.errors, len(parsed.graphs)) == ((), 1)


def test_date_range():
    from airflow.utils.dates import date_range

    def days(**options):
        return [date.day for date in date_range(DAY, **options)]

    assert days(end_date=DAY + timedelta(4), delta=timedelta(2)) == [2, 4, 6]
    assert days(num=-3, delta="0 0 * * *") == [31, 1, 2]


def test_a_session_finds_adds_changes_and_deletes_connections(tidewheel):
    from airflow import settings
    from airflow.secrets.metastore import MetastoreBackend
    from airflow.utils.session import provide_session

    @provide_session
    def host_of(name, session=None):
        found = session.query(Connection).filter(Connection.conn_id == name).first()
        return found and found.host

    with DAG("d", schedule=None) as dag:

        @task
        def manage():
            seen, session = [host_of("db")], settings.Session()
            session.add(Connection("db", "postgres", host="first"))
            seen.append(host_of("db"))
            session.commit()
            seen.append(host_of("db"))
            session.query(Connection).filter_by(conn_id="db").one().host = "second"
            session.commit()
            seen.append(MetastoreBackend().get_connection("db").host)
            session.query(Connection).filter_by(conn_id="db").delete()
            session.commit()
            return [*seen, host_of("db")]

        manage()
    assert tidewheel.run(dag).results["manage"] == [None, None, "first", "second", None]


@pytest.mark.parametrize("ask", [lambda query: query.all(), lambda query: query.filter_by(conn_type="aws")])
def test_connections_cannot_be_listed(ask):
    from airflow.settings import Session

    with pytest.raises(Exception, match="metadata database"):
        ask(Session().query(Connection))


def test_a_task_looks_at_others_in_airflow_2s_ways(tidewheel):
    from airflow.api.common.experimental.get_task_instance import get_task_instance
    from airflow.models import TaskInstance, XCom

    with DAG("d", schedule=None) as dag:

        @task
        def first(ds):
            return ds

        @task
        def look(dag, ti, execution_date):
            return [
                TaskInstance(dag.get_task("first"), execution_date).current_state(),
                get_task_instance("d", "first", DAY).xcom_pull("first"),
                XCom.get_one(execution_date=DAY + timedelta(hours=1), task_id="first", include_prior_dates=True),
                dag.get_last_dagrun(include_externally_triggered=True).execution_date.day,
                dag.get_num_active_runs(),
                ti.get_previous_execution_date("success") == DAY,
            ]

        first() >> look()
    *_, last = (tidewheel.run(dag, logical_date=date) for date in (DAY, DAY + timedelta(1)))
    assert last.results["look"] == ["success", "2024-01-02", "2024-01-02", 3, 1, True]


def test_a_task_triggers_runs_in_a_loop(tidewheel):
    from airflow.api.common.trigger_dag import trigger_dag

    with DAG("child", schedule=None) as child:
        BashOperator(task_id="say", bash_command="echo {{ dag_run.conf.n }}")
    with DAG("parent", schedule=None) as parent:
        task(lambda: [trigger_dag("child", conf={"n": n}).dag_id for n in (1, 2)], task_id="start")()
    tidewheel.add(child)
    tidewheel.run(parent)
    assert sorted(run.results["say"] for run in tidewheel.runs("child")) == ["1", "2"]


def test_a_callback_reads_what_alerts_often_quote(tidewheel):
    seen = []

    def alert(context):
        ti = context["ti"]
        seen.append((ti.prev_attempted_tries, ti.is_eligible_to_retry(), ti.mark_success_url == ti.log_url))

    with DAG("d", schedule=None) as dag:
        BashOperator(task_id="t", bash_command="false", retries=1, on_retry_callback=alert, on_failure_callback=alert)
    tidewheel.run(dag)
    assert seen == [(1, True, True), (2, False, True)]


def test_a_folder_in_airflows_home_may_be_put_on_the_path(write):
    source = "import sys; sys.path[:0] = ['/opt/airflow/src', '/usr/local/airflow/dags/lib/']; import load, tidy"
    root = write({"dags/d.py": source, "src/load.py": "", "dags/lib/tidy.py": ""})
    folder.activate(root)
    assert load_file(root, "dags/d.py").parsed.errors == ()


def test_a_project_that_imports_itself_by_name_is_told_to_go_up(write):
    root = write({"shop/dags/d.py": "import shop.helpers", "shop/helpers.py": ""}) / "shop"
    assert "the folder above it" in load_file(root, "dags/d.py").parsed.errors[0].message


@pytest.mark.parametrize("version", [2, 3])
def test_a_factory_reads_airflows_defaults(parse, version):
    source = """
        from airflow.configuration import conf
        view, catchup = conf.get("webserver", "dag_default_view"), conf.getboolean("scheduler", "catchup_by_default")
        dag = DAG("d", schedule="@daily", start_date=datetime(2024, 1, 1), default_view=view, catchup=catchup)
    """
    assert parse(source, airflow_version=version).graphs[0].profile.schedule.catchup is (version == 2)


def test_what_libraries_import(tmp_path):
    from airflow.utils.process_utils import patch_environ
    from airflow.utils.python_virtualenv import prepare_virtualenv

    with patch_environ({"STAGE_OF_TEST": "live"}):
        python = prepare_virtualenv(str(tmp_path / "venv"), sys.executable, False)
        code = "import os, sys; print(sys.prefix, os.environ['STAGE_OF_TEST'])"
        assert subprocess.check_output([python, "-c", code], text=True) == f"{tmp_path}/venv live\n"
    assert "STAGE_OF_TEST" not in os.environ


def test_an_asset_is_a_path_and_its_events_are_a_mapping(tidewheel, tmp_path):
    from airflow.sdk import Asset, ObjectStoragePath

    report = Asset(f"file://{tmp_path}/report.txt")
    with DAG("d", schedule=None) as dag:

        @task(outlets=[report])
        def write(outlet_events):
            ObjectStoragePath(report).write_text("done")
            outlet_events.get(report).extra = {"rows": 1}

        @task(inlets=[report])
        def read(inlet_events):
            return [events[-1].extra for events in inlet_events.values()]

        write() >> read()
    assert tidewheel.run(dag).results["read"] == [{"rows": 1}]
    assert (tmp_path / "report.txt").read_text() == "done"


def test_an_operator_may_use_everyday_names_for_itself(tidewheel):
    class Own(BaseOperator):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.inputs, self.callbacks, self.argument = ["a"], ["b"], ["c"]

        def prepare(self):
            return self.inputs + self.callbacks + self.argument

        def execute(self, context):
            return self.prepare()

    with DAG("d", schedule=None) as dag:
        Own(task_id="t")
    assert tidewheel.run(dag).results["t"] == ["a", "b", "c"]


def test_an_empty_param_is_for_the_trigger_to_fill_in(parse, capsys):
    source = """
        with DAG("d", schedule=None, params={"day": Param("", type="string", format="date")}) as dag:
            EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")
        dag.tree_view()
    """
    assert parse(source).errors == ()
    assert "<Task(EmptyOperator): a>\n    b\n" in capsys.readouterr().out

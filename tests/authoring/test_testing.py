"""What users get for their own tests."""

import logging
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from unittest import mock

import boto3
import pytest

from tidewheel import DAG, BashOperator, EmptyOperator, PythonSensor, Variable, task
from tidewheel.errors import BadInput
from tidewheel.testing import DagBag

DAY = timedelta(days=1)


def waiting_a_day():
    with DAG("patient", schedule=None) as dag:

        @task(retries=1, retry_delay=DAY)
        def flaky(ti):
            assert ti.try_number > 1
            return Variable.get("word", "none")

        flaky()
    return dag


def test_a_days_wait_passes_in_virtual_time(tidewheel):
    began = tidewheel.now = datetime(2024, 1, 1, tzinfo=UTC)
    run = tidewheel.run(waiting_a_day())
    assert (run.state, run.tries, run.start_date) == ("success", {"flaky": 2}, began)
    assert DAY <= tidewheel.now - began < DAY + timedelta(minutes=1)
    assert "AssertionError" in run.log("flaky", try_number=1)


def test_on_moto_tasks_and_the_test_share_aws(tidewheel_on_moto):
    s3 = boto3.client("s3")
    s3.create_bucket(Bucket="reports")
    boto3.client("ssm").put_parameter(Name="/airflow/variables/word", Value="hello", Type="String")
    with waiting_a_day() as dag:

        @task
        def upload(text):
            boto3.client("s3").put_object(Bucket="reports", Key="a", Body=text)

        upload(dag.get_task("flaky").output)
    assert tidewheel_on_moto.run(dag).state == "success"
    assert s3.get_object(Bucket="reports", Key="a")["Body"].read() == b"hello"


def test_a_run_that_does_not_end_says_what_it_waits_for(tidewheel):
    with DAG("forever", schedule=None) as dag:
        PythonSensor(task_id="wait", python_callable=bool, poke_interval=3600)
    with pytest.raises(TimeoutError, match="wait is up_for_reschedule"):
        tidewheel.run(dag, within=DAY)


def test_a_runs_timeout_falls_on_time(tidewheel):
    with DAG("limited", schedule=None, dagrun_timeout=timedelta(minutes=100)) as dag:
        PythonSensor(task_id="wait", python_callable=bool, poke_interval=3600)
    run = tidewheel.run(dag)
    assert run.state == "failed"
    assert timedelta(minutes=100) <= run.end_date - run.start_date <= timedelta(minutes=101)


def test_patches_reach_tasks_and_tasks_leave_the_process_as_it_was(tidewheel):
    with DAG("patched", schedule=None) as dag:

        @task
        def read(day):
            os.environ["LEFT_BEHIND"] = "1"
            os.chdir("/")
            return [day, os.getlogin()]

        read("{{ ds }}")
    before = dict(os.environ), os.getcwd(), list(logging.root.handlers)
    with mock.patch("os.getlogin", return_value="me"):
        for day in ("2024-01-01", "2024-01-02"):
            assert tidewheel.run(dag, logical_date=day).results == {"read": [day, "me"]}
    assert (dict(os.environ), os.getcwd(), logging.root.handlers) == before


def test_dag_test_takes_airflows_arguments(write):
    root = write({"variables.json": '{"word": "hi"}', "connections.yaml": "db:\n  conn_type: http\n  host: there"})
    with DAG("tested", schedule=None) as dag:
        command = "echo {{ var.value.word }} {{ conn.db.host }} {{ dag_run.conf.n }} {{ ds }}"
        BashOperator(task_id="wait_for_it", bash_command="false") >> BashOperator(task_id="say", bash_command=command)
    run = dag.test(
        execution_date=datetime(2024, 1, 2),
        run_conf={"n": 3},
        variable_file_path=root / "variables.json",
        conn_file_path=root / "connections.yaml",
        mark_success_pattern="wait_.*",
    )
    assert run.state == "success"
    assert run.get_task_instance("say").xcom_pull("say") == "hi there 3 2024-01-02"


def test_an_operator_executes_alone():
    assert BashOperator(task_id="alone", bash_command="echo hi").execute({}) == "hi"


def test_load_raises_what_a_dagbag_lists(tidewheel, write):
    root = write({"dags/bad.py": "from airflow import DAG\nDAG()"})
    assert list(DagBag().import_errors) == [str(root / "dags/bad.py")]
    with pytest.raises(BadInput, match=r"dags/bad\.py:2"):
        tidewheel.load("dags")


def test_a_cycle_is_found_as_airflows_tests_look_for_it():
    from airflow.exceptions import AirflowDagCycleException
    from airflow.utils.dag_cycle_tester import check_cycle

    with DAG("round", schedule=None) as dag:
        first = EmptyOperator(task_id="a")
        first >> EmptyOperator(task_id="b") >> first
    with pytest.raises(AirflowDagCycleException):
        check_cycle(dag)


def test_a_file_runs_as_a_script(write):
    source = """
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        from common import WORD

        with DAG("script", schedule=None) as dag:
            BashOperator(task_id="t", bash_command=f"echo {WORD}")

        if __name__ == "__main__":
            dag.test()
    """
    write({"dags/script.py": source, "dags/common.py": "WORD = 'found'"})
    output = subprocess.check_output([sys.executable, "-m", "tidewheel.testing", "dags/script.py"], text=True)
    assert output.endswith("found\nscript ended as success.\n")

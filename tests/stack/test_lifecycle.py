"""From the first upload to an update of the stack, with the functions' roles enforced."""

import json

import pytest
from tests.contract import aws

pytestmark = pytest.mark.stack

CRON = """
    from datetime import datetime
    from airflow import DAG
    from airflow.operators.bash import BashOperator

    with DAG("cron_ID", schedule="*/5 * * * * *", start_date=datetime(2024, 1, 1), catchup=False,
             is_paused_upon_creation=False):
        BashOperator(task_id="stamp", bash_command="echo {{ data_interval_end.second % 5 }}")
"""
ON_FILE = """
    import boto3
    from tidewheel import DAG, OnFile, task

    with DAG("files_ID", schedule=OnFile("*+a=b.csv")):
        @task
        def load(dag_run):
            (event,) = dag_run.conf["events"]
            file = boto3.client("s3").get_object(Bucket=event["bucket"], Key=event["key"])
            return [event["key"], file["Body"].read().decode()]
        load()
"""
CHAIN = """
    from tidewheel import DAG, task

    @task
    def add(total):
        return total + 1

    with DAG("chain_ID", schedule=None):
        total = 0
        for number in range(1, 41):
            total = add.override(task_id=f"add_{number}")(total)
"""
RETRY = """
    from datetime import timedelta
    from tidewheel import DAG, task

    with DAG("retry_ID", schedule=None):
        @task(retries=1, retry_delay=timedelta(seconds=1))
        def flaky(ti):
            if ti.try_number == 1:
                raise ConnectionError("not this time")
            return ti.try_number
        flaky()
"""
BROKEN = """
    from airflow import DAG

    with DAG("broken_ID" schedule=None):
        pass
"""
RIGHTS = """
    import os
    import boto3
    from airflow.models import Variable
    from botocore.exceptions import ClientError
    from tidewheel import DAG, task

    with DAG("rights_ID", schedule=None):
        @task
        def variables():
            Variable.set("out_ID", Variable.get("parameter_ID") + Variable.get("secret_ID"))
            return Variable.get("absent_ID", "default")

        @task
        def write_code():
            try:
                boto3.client("s3").put_object(Bucket=os.environ["TIDEWHEEL_DAGS_BUCKET"], Key="ID.txt", Body=b"")
            except ClientError as error:
                return error.response["Error"]["Code"]

        @task
        def overreach():
            boto3.client("s3").list_objects_v2(Bucket="nearby")

        variables(), write_code(), overreach()
"""


def test_dags_run_and_their_history_outlives_their_files_and_an_update(stack, upload, unique):
    cron, files, chain, retry = ids = [f"{name}_{unique}" for name in ("cron", "files", "chain", "retry")]
    alerts = aws.subscribe(stack.clients, stack.outputs["AlertsTopicArn"])
    upload(cron=CRON, files=ON_FILE, chain=CHAIN, retry=RETRY, broken=BROKEN)
    stack.registered(*ids)
    assert {*ids} <= {dag["dag_id"] for dag in stack.cli("dags", "list")}

    (error,) = [error for error in stack.cli("dags", "list-import-errors", status=1) if unique in error["file"]]
    assert (error["file"], error["line"]) == (f"broken_{unique}.py", 3)
    alert = json.loads(stack.until(lambda: aws.receive(stack.clients, alerts))[0]["Body"])
    assert alert["MessageAttributes"]["kind"]["Value"] == "broken_file" and error["file"] in alert["Message"]

    stack.drop("día 1+a=b.csv", b"id,total")
    stack.cli("dags", "trigger", chain)
    stack.cli("dags", "trigger", retry)
    runs = {dag_id: stack.ended(dag_id) for dag_id in ids}
    assert {run.state for run in runs.values()} == {"success"}
    assert (runs[cron].run_type, stack.results(runs[cron])) == ("scheduled", {"stamp": "0"})
    assert stack.results(runs[files]) == {"load": ["día 1+a=b.csv", "id,total"]}
    assert stack.results(runs[chain]) == {f"add_{number}": number for number in range(1, 41)}
    assert stack.results(runs[retry]) == {"flaky": 2}
    assert "not this time" in stack.log(runs[retry], "flaky", try_number=1)

    # The first slot was in the past. A later one shows that timers fire.
    stack.until(lambda: stack.ended(cron).run_after > runs[cron].run_after)
    stack.tick()

    def history():
        listed = {dag_id: stack.cli("dags", "list-runs", dag_id) for dag_id in (files, chain, retry)}
        return listed, stack.results(runs[chain])

    before = history()
    stack.remove(f"{cron}.py", f"{retry}.py")
    stack.until(lambda: not {cron, retry} & {dag.dag_id for dag in stack.service.dags.all()})
    assert [dag["retired"] for dag in stack.cli("dags", "list", "--all") if dag["dag_id"] == retry] == [True]

    assert stack.redeploy(memory_mb="2048") == stack.outputs
    worker = stack.clients["lambda"].get_function_configuration(FunctionName=stack.function("Worker"))
    assert worker["MemorySize"] == 2048
    assert history() == before
    stack.drop("after the update+a=b.csv", b"more")
    again = stack.until(lambda: (run := stack.ended(files)).run_id != runs[files].run_id and run)
    assert stack.results(again) == {"load": ["after the update+a=b.csv", "more"]}
    assert stack.dead_letters() == []


def test_a_task_may_use_variables_and_may_not_change_the_dag_folder(stack, upload, unique):
    stack.deployment.vault.set("variable", f"parameter_{unique}", "a")
    stack.clients["secretsmanager"].create_secret(Name=f"airflow/variables/secret_{unique}", SecretString="b")
    stack.clients["s3"].create_bucket(Bucket="nearby")
    upload(rights=RIGHTS)
    stack.registered(f"rights_{unique}")
    stack.cli("dags", "trigger", f"rights_{unique}")
    run = stack.ended(f"rights_{unique}")
    assert "task_statements" in stack.log(run, "overreach")
    assert stack.results(run) == {"variables": "default", "write_code": "AccessDenied"}
    assert stack.deployment.vault.get("variable", f"out_{unique}") == "ab"

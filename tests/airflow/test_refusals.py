"""What docs/airflow.md says is refused gives its line and names its cause."""

import pytest

from tidewheel.compat.loading import load_file

SOURCES = {
    "from airflow.operators.subdag import SubDagOperator; SubDagOperator(task_id='t')": "TaskGroup",
    "from airflow.providers.standard.operators.hitl import ApprovalOperator": "webhook",
    "from airflow.sdk import AssetWatcher": "OnMessage",
    "from airflow.sdk import DeadlineAlert": "dagrun_timeout",
    "from airflow.utils.session import create_session; create_session().query(DAG)": "metadata database",
    "from airflow.models import DagModel; DagModel.get_dagmodel('d')": "metadata database",
    "from airflow.providers.http.hooks.gone import GoneHook": "pin a release",
    "from airflow.providers.http.hooks.http import HtpHook": "Did you mean 'HttpHook'",
    "from airflow.sdk import result": "Remove",
    "d = DAG('d', schedule='@continuous')": "cron",
    "d = DAG('d', schedule=type('Mine', (BaseTimetable,), {})())": "custom timetable",
    "d = DAG('d', allowed_run_types=['manual'])": "allowed_run_types",
    "with DAG('d'): task(print, weight_rule='mine.Strategy')()": "weight_rule",
    "with DAG('d'): task_group(lambda x: task(abs).expand(x=[1]), group_id='g').expand(x=[1])": "map once",
    "DAG('d').cli()": "dag.test()",
}


@pytest.mark.parametrize(("source", "words"), SOURCES.items())
def test_a_refusal(tmp_path, source, words):
    (tmp_path / "d.py").write_text(f"from airflow.sdk import DAG, BaseTimetable, task, task_group\n{source}")
    errors = load_file(tmp_path, "d.py").parsed.errors
    assert (errors[0].line, words in errors[0].message) == (2, True), errors

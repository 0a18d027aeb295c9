"""The migration report, on one project that has a file for each thing that it should and should not say."""

import io
import textwrap
import zipfile

import pytest
from tests.runner.harness import wheel

from tidewheel.local import oneshot
from tidewheel.migration.report import review

HEAD = """\
import os, subprocess
from datetime import timedelta
from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.operators.bash import BashOperator
from airflow.operators.python import PythonOperator
"""
HELPERS = {
    "requirements.txt": "--no-index\n-f wheels\nleaf",
    **wheel("leaf", scripts="rake = leaf:main"),
    "scripts/tidy_up.py": "",
    "bin/jq": "#!/bin/sh",
    "dags/scripts/load.sh": "set -e\npsql -c 'select {{ var.value.in_script }}'",
    "dags/common/__init__.py": "from .alerts import notify, harmless",
    "dags/common/paths.py": "STAGE = '/tmp/stage'",
    "dags/common/alerts.py": """
        from airflow.hooks.base import BaseHook
        def _post():
            import slack_sdk_absent
            BaseHook.get_connection("slack")
        def notify(context):
            _post()
        def harmless(context):
            pass
        def unused():
            from airflow.utils.session import create_session
            create_session()
    """,
}
CASES = {
    "plain": ("BashOperator(task_id='t', bash_command='echo a | sed s/a/b/; rake; jq .')", "runs", ""),
    "top_import": ("import sklearn_absent", "needs", "package:sklearn-absent"),
    "import_by_a_library": ("__import__('jwt_absent')", "needs", "package:jwt-absent"),
    "late_import": ("def f():\n  import cv2, leaf, json, boto3", "needs", "package:opencv-python-headless"),
    "only_on_this_machine": ("import hypothesis", "needs", "package:hypothesis"),
    "provider": (
        "from airflow.providers.dbt.cloud.hooks.dbt import DbtCloudHook",
        "needs",
        "package:apache-airflow-providers-dbt-cloud",
    ),
    "default_provider": ("def f():\n  from airflow.providers.amazon.aws.hooks.s3 import S3Hook; S3Hook()", "runs", ""),
    "optional_import": ("try:\n  import absent\nexcept ImportError:\n  pass", "runs", ""),
    "own_environment": ("@task.virtualenv(requirements=['x'])\ndef f():\n  import absent\nf()", "runs", ""),
    "as_a_script": ("if __name__ == '__main__':\n  import absent", "runs", ""),
    "every_variable": ("Variable.get('a')\nVariable.get('b')\nVariable.get('c', 1)", "needs", "variable:a variable:b"),
    "computed_variable": ("Variable.get('X'.lower())", "needs", "variable:x"),
    "variable_that_is_set": ("Variable.get('there')", "runs", ""),
    "template": (
        "BashOperator(task_id='t', bash_command=\"echo {{ var.json.a.b ~ conn.db.host ~ var.value.get('c', 1) }}\")",
        "needs",
        "variable:a connection:db",
    ),
    "callback": (
        "from common import notify\nBashOperator(task_id='t', bash_command='true', on_failure_callback=notify)",
        "needs",
        "package:slack-sdk-absent connection:slack",
    ),
    "unused_part_of_a_helper": ("from common import harmless\nharmless(None)", "runs", ""),
    "zipped_plugin": ("from zipped import tidy\ntask(tidy)()", "cannot", "command:git"),
    "database": (
        "def f():\n  from airflow import settings\n  settings.Session().execute('select 1')",
        "cannot",
        "database:Session",
    ),
    "connection_through_a_session": (
        """
        from airflow.models import Connection
        from airflow.utils.session import create_session
        def f():
            with create_session() as session:
                return session.query(Connection).filter(Connection.conn_id == "a").count()
        """,
        "runs",
        "",
    ),
    "unused_subdag": ("from airflow.operators.subdag import SubDagOperator", "runs", ""),
    "airflow_command": (
        "BashOperator(task_id='t', bash_command='airflow db clean')",
        "cannot",
        "database:The_airflow_command",
    ),
    "subdag": (
        "from airflow.operators.subdag import SubDagOperator\nSubDagOperator(task_id='t', subdag=None)",
        "cannot",
        "subdag:SubDagOperator",
    ),
    "docker": (
        "from airflow.providers.docker.operators.docker import DockerOperator\nDockerOperator(task_id='t')",
        "cannot",
        "docker:DockerOperator",
    ),
    "command": ("BashOperator(task_id='t', bash_command=' '.join(['ls', '|', 'xargs rm']))", "cannot", "command:xargs"),
    "command_in_a_script": (
        "BashOperator(task_id='t', bash_command='scripts/load.sh')",
        "cannot",
        "command:psql variable:in_script",
    ),
    "command_from_a_package": ("@task.bash\ndef f():\n  return f'cd {1} && dbt run'\nf()", "needs", "package:dbt-core"),
    "mapped_command": (
        "BashOperator.partial(task_id='t').expand(bash_command=['ls', 'wget x'])",
        "cannot",
        "command:wget",
    ),
    "home": ("SQL = '/opt/airflow/dags/q.sql'", "cannot", "home:/opt/airflow/dags/q.sql"),
    "home_on_the_import_path": ("import sys\nsys.path.append('/opt/airflow/scripts')\nimport tidy_up", "runs", ""),
    "home_as_a_fallback": ("'''See /opt/airflow.'''\nos.getenv('AIRFLOW_HOME', '/opt/airflow')", "runs", ""),
    "handoff": (
        """
        from common.paths import STAGE
        @task
        def fetch():
            open(os.path.join(STAGE, "rows.csv"), "w")
        fetch() >> BashOperator(task_id="count", bash_command="wc -l /tmp/stage/rows.csv")
        """,
        "cannot",
        "handoff:/tmp/stage/rows.csv",
    ),
    "handoff_by_relative_name": (
        "@task\ndef a():\n  open('r.csv', 'w')\n@task\ndef b():\n  open('r.csv')\na() >> b()",
        "cannot",
        "handoff:r.csv",
    ),
    "handoff_by_result": (
        "@task\ndef a(ds):\n  path = f'/tmp/{ds}.csv'\n  return path\n@task\ndef b(path):\n  pass\nb(a())",
        "cannot",
        "handoff:/tmp/*.csv",
    ),
    "scratch": ("@task\ndef a():\n  open('/tmp/x.csv', 'w')\na() >> a()", "runs", ""),
    "timeout": (
        "BashOperator(task_id='t', bash_command='true', execution_timeout=timedelta(hours=1))",
        "cannot",
        "timeout:t",
    ),
    "timeout_on_fargate": (
        "BashOperator(task_id='t', bash_command='true', execution_timeout=timedelta(hours=1), queue='fargate')",
        "runs",
        "",
    ),
    "raises": ("1 / 0", "broken", ""),
    "syntax": ("def (", "broken", ""),
    "poke": (
        "from airflow.sensors.python import PythonSensor as S\nS(task_id='t', python_callable=int, poke_interval=5)",
        "runs",
        "",
    ),
}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    plugins = io.BytesIO()
    with zipfile.ZipFile(plugins, "w") as archive:
        archive.writestr("zipped.py", "import subprocess\ndef tidy():\n  subprocess.run(['git', 'gc'])")
    files = HELPERS | {"plugins.zip": plugins.getvalue()}
    for name, (body, _, _) in CASES.items():
        block = textwrap.indent(textwrap.dedent(body).strip(), "  ")
        files[f"dags/{name}_dag.py"] = f"{HEAD}with DAG({name!r}, schedule=None):\n{block}\n"
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(textwrap.dedent(content).encode() if isinstance(content, str) else content)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AIRFLOW_VAR_THERE", "1")
        with oneshot.load(root, review=True) as bench:
            reports = review(root, bench.inspection, bench.duplicates, bench.vault)
    return {report.file.removeprefix("dags/").removesuffix("_dag.py"): report for report in reports}, bench


@pytest.mark.parametrize("name", CASES)
def test_verdict(checked, name):
    reports, bench = checked
    found = {f"{each.kind}:{each.name}".replace("The airflow ", "The_airflow_") for each in reports[name].findings}
    errors = [error for error in bench.errors if name in error.file]
    assert (reports[name].verdict, found) == (CASES[name][1], set(CASES[name][2].split())), errors


def test_only_dag_files_get_a_verdict(checked):
    assert checked[0].keys() == CASES.keys()


def test_a_finding_in_a_helper_gives_the_helpers_line(checked):
    places = [each.place for each in checked[0]["callback"].findings]
    assert places == [("dags/common/alerts.py", 4), ("dags/common/alerts.py", 5)]


def test_a_short_poke_interval_is_warned_of(checked):
    (warning,) = [each for each in checked[1].warnings if each.file == "dags/poke_dag.py"]
    assert warning.line == 10
    assert "30 s or more" in warning.message

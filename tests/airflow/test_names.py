"""Every name that the core table offers can be imported, and the small ones do what Airflow's do."""

import json
import signal
import time
from datetime import UTC, datetime
from importlib import import_module

import pytest

from tidewheel import DAG, BaseOperator, task
from tidewheel.compat import hook
from tidewheel.testing import Sandbox


def test_every_name_of_ours_imports():
    ours = [
        (module, name)
        for module, names in hook.table().items()
        for name, (home, _) in names.items()
        if name != "*" and home.startswith("tidewheel.") and not module.startswith("airflow.providers.")
    ]
    assert len(ours) > 400
    for module, name in ours:
        getattr(import_module(module), name)


def test_timeout_hands_the_timer_back():
    from airflow.exceptions import AirflowTaskTimeout
    from airflow.utils.timeout import timeout

    armed = bool(signal.getitimer(signal.ITIMER_REAL)[0])
    with pytest.raises(AirflowTaskTimeout, match="slow"), timeout(0.01, "slow"):
        time.sleep(30)
    assert bool(signal.getitimer(signal.ITIMER_REAL)[0]) == armed


def test_a_subprocess_gives_its_status_and_last_line():
    from airflow.hooks.subprocess import SubprocessHook

    assert SubprocessHook().run_command(["sh", "-c", "echo a; echo b; exit 3"]) == (3, "b")


def test_a_task_finds_runs_and_neighbouring_firings():
    from airflow.models import DagRun

    with DAG("daily", schedule="@daily", start_date=datetime(2024, 1, 1)) as dag:

        @task
        def look(dag, logical_date):
            days = [run.execution_date.day for run in DagRun.find(dag_id="daily", state="success")]
            return days, dag.following_schedule(logical_date)

        look()
    with Sandbox() as sandbox:
        *_, last = (sandbox.run(dag, logical_date=f"2024-01-0{day}") for day in (2, 1, 3))
        assert last.results["look"] == ([1, 2], datetime(2024, 1, 4, tzinfo=UTC))


def test_an_operator_may_parse_its_template_file_before_rendering(tmp_path):
    class Configured(BaseOperator):
        template_fields, template_ext = ("job",), (".json",)
        job = "job.json"

        def prepare_template(self):
            self.job = json.loads(self.job)

        def execute(self, context):
            return self.job

    (tmp_path / "job.json").write_text('{"day": "{{ ds }}"}')
    with DAG("files", schedule=None, template_searchpath=tmp_path) as dag:
        Configured(task_id="t")
    assert dag.test(datetime(2024, 1, 2)).results == {"t": {"day": "2024-01-02"}}

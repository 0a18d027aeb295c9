"""Airflow's own client, unchanged. It checks every reply against Airflow's schema."""

import getpass
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def af():
    import airflow_client.client

    return airflow_client.client


@pytest.fixture
def client(af, served):
    with af.ApiClient(af.Configuration(host=served.url, access_token=served.token)) as made:
        yield made


def day(number):
    return datetime(2026, 1, number, tzinfo=UTC)


def test_it_lists_triggers_polls_reads_logs_and_clears(af, client, served):
    runs, tasks, gate = af.DagRunApi(client), af.TaskInstanceApi(client), served.gate()
    assert "orders" in [dag.dag_id for dag in af.DAGApi(client).get_dags().dags]

    run = runs.trigger_dag_run("orders", af.TriggerDAGRunPostBody(logical_date=None, conf={"gate": str(gate)}))
    ids = "orders", run.dag_run_id
    assert (run.run_type, run.triggering_user_name) == ("manual", getpass.getuser())
    served.until(lambda: runs.get_dag_run(*ids).state == "failed")
    states = [(each.task_id, each.state, each.try_number) for each in tasks.get_task_instances(*ids).task_instances]
    assert states == [("extract", "success", 1), ("load", "failed", 2), ("report", "upstream_failed", 0)]

    for number in (1, 2):
        log = tasks.get_log(*ids, "load", number)
        lines = [line.event for line in log.content.actual_instance]
        assert f"try {number} at" in lines[0] and "the warehouse is down" in lines[-1]
        assert log.continuation_token is None

    gate.touch()
    preview = tasks.post_clear_task_instances("orders", af.ClearTaskInstancesBody(dag_run_id=run.dag_run_id))
    assert [each.task_id for each in preview.task_instances] == ["load", "report"]
    assert runs.get_dag_run(*ids).state == "failed"
    tasks.post_clear_task_instances("orders", af.ClearTaskInstancesBody(dag_run_id=run.dag_run_id, dry_run=False))
    served.until(lambda: runs.get_dag_run(*ids).state == "success")
    tries = tasks.get_task_instance_tries(*ids, "load").task_instances
    assert [each.state for each in tries] == ["failed", "failed", "success"]
    assert tasks.get_task_instance_try_details(*ids, "load", 2).duration >= 0
    assert tasks.get_task_instance(*ids, "extract").try_number == 1
    assert tasks.get_task_instance(*ids, "report").rendered_fields["bash_command"] == "echo orders"


def test_dags_are_filtered_ordered_and_paged(af, client):
    def ids(**query):
        return [dag.dag_id for dag in af.DAGApi(client).get_dags(**query).dags]

    assert ids(tags=["finance", "daily"]) == ["orders", "slow"]
    assert ids(tags=["finance", "daily"], tags_match_mode="all") == ["orders"]
    assert ids(dag_id_pattern="OR_ER|pp%d") == ["mapped", "orders"]
    assert ids(dag_id_prefix_pattern="ma", order_by=["-dag_id"]) == ["markup", "mapped"]
    assert "history" in ids(paused=True) and "history" not in ids(paused=False)
    assert [dag_id for offset in range(0, 12, 3) for dag_id in ids(limit=3, offset=offset)] == ids()
    assert af.DAGApi(client).get_dags(limit=1).total_entries == len(ids()) == 10


def test_a_dag_is_described_and_paused(af, client):
    dags = af.DAGApi(client)
    details = dags.get_dag_details("history")
    assert (details.catchup, details.start_date, details.next_dagrun_logical_date) == (True, day(1), day(1))
    assert dags.get_dag_details("form").params["password"]["value"] == "***"
    assert [dags.patch_dag("chatty", af.DAGPatchBody(is_paused=each)).is_paused for each in (True, False)] == [
        True,
        False,
    ]
    assert af.TaskApi(client).get_task("orders", "load").downstream_task_ids == ["report"]
    assert af.TaskApi(client).get_tasks("orders").total_entries == 3
    assert 'DAG("orders"' in af.DagSourceApi(client).get_dag_source("orders").content
    assert af.MonitorApi(client).get_health().scheduler.status == "healthy"
    assert af.VersionApi(client).get_version().version.startswith("3.")
    (error,) = af.ImportErrorApi(client).get_import_errors().import_errors
    assert error.filename == "broken.py" and "snowflake" in error.stack_trace
    assert af.ImportErrorApi(client).get_import_error(error.import_error_id) == error


def test_a_backfill_makes_runs_that_are_then_filtered_and_cleared_by_date(af, client, served):
    backfills, runs = af.BackfillApi(client), af.DagRunApi(client)
    body = af.BackfillPostBody(dag_id="history", from_date=day(2), to_date=day(6))
    assert backfills.create_backfill_dry_run(body).total_entries == 5
    made = backfills.create_backfill(body)
    served.until(lambda: backfills.get_backfill(made.id).completed_at)
    assert [each.id for each in backfills.list_backfills("history").backfills] == [made.id]

    def days(dag_id="history", **query):
        return [run.logical_date.day for run in runs.get_dag_runs(dag_id, **query).dag_runs]

    assert days() == [2, 3, 4, 5, 6]
    assert days(order_by=["-logical_date"], limit=2, offset=1) == [5, 4]
    assert days(order_by=["-run_after"], logical_date_gt=day(3), logical_date_lte=day(5)) == [5, 4]
    assert days(state=["failed"]) == []
    assert days("~", run_type=["backfill"], dag_id_pattern="history", logical_date_gte=day(6)) == [6]

    tasks = af.TaskInstanceApi(client)
    clear = af.ClearTaskInstancesBody(start_date=day(3), end_date=day(4), only_failed=False, dry_run=False)
    assert tasks.post_clear_task_instances("history", clear).total_entries == 2
    served.until(lambda: days(state=["success"]) == [2, 3, 4, 5, 6])
    assert [each.try_number for each in tasks.get_task_instances("history", "~").task_instances] == [1, 2, 2, 1, 1]


def test_mapped_instances_are_read_and_cleared_by_index(af, client, served):
    run, tasks = served.run("mapped"), af.TaskInstanceApi(client)
    ids = "mapped", run.run_id
    assert [each.map_index for each in tasks.get_mapped_task_instances(*ids, "double").task_instances] == [0, 1, 2]
    assert tasks.get_mapped_task_instance(*ids, "square", 2).state == "success"
    assert af.XComApi(client).get_xcom_entries(*ids, "square").total_entries == 3
    xcom = af.XComApi(client).get_xcom_entry("mapped", "square", run.run_id, "return_value", map_index=2)
    assert xcom.actual_instance.value == 9

    body = {
        "dag_run_id": run.run_id,
        "only_failed": False,
        "dry_run": False,
        "task_ids": [["double", 0], ["square", 2]],
    }
    tasks.post_clear_task_instances("mapped", af.ClearTaskInstancesBody.from_dict(body))
    served.ended(run)
    assert [name for name, (_, tries) in served.states(run).items() if tries == 2] == ["double[0]", "square[2]"]


def test_marking_a_task_lets_those_below_run_and_a_run_is_cancelled(af, client, served):
    run, tasks, runs = served.run("orders", gate="/nowhere"), af.TaskInstanceApi(client), af.DagRunApi(client)
    mark = af.PatchTaskInstanceBody(new_state="success")
    assert tasks.patch_task_instance_dry_run("orders", run.run_id, "load", mark).task_instances[0].state == "failed"
    assert tasks.patch_task_instance("orders", run.run_id, "load", mark).task_instances[0].state == "success"
    assert served.ended(run).state == "success"

    run = served.start("sensing")
    assert runs.patch_dag_run("sensing", run.run_id, af.DAGRunPatchBody(state="failed")).state == "failed"


def test_variables_are_managed_and_keep_their_secrets(af, client, served):
    variables = af.VariableApi(client)
    variables.post_variable(af.VariableBody(key="bucket", value="lake"))
    assert variables.post_variable(af.VariableBody(key="db_password", value="hunter2")).value == "***"
    variables.patch_variable("bucket", af.VariableBody(key="bucket", value="pond"))
    assert {each.key: each.value for each in variables.get_variables().variables} == {
        "bucket": "pond",
        "db_password": "***",
    }
    with pytest.raises(af.exceptions.UnprocessableEntityException):
        variables.patch_variable("db_password", af.VariableBody(key="db_password", value="***"))
    with pytest.raises(af.exceptions.ConflictException):
        variables.post_variable(af.VariableBody(key="bucket", value="again"))
    assert served.home.vault.get("variable", "db_password") == "hunter2"
    variables.delete_variable("bucket")
    with pytest.raises(af.exceptions.NotFoundException):
        variables.get_variable("bucket")


def test_the_example_in_the_manual_triggers_a_run(served, monkeypatch, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/api.md").read_text(), re.DOTALL)
    monkeypatch.setenv("TIDEWHEEL_TOKEN", served.token)
    exec(example.replace("http://127.0.0.1:8080", served.url), {})
    run = served.ended(served.service.runs.get("orders", capsys.readouterr().out.split()[0]))
    assert served.service.runs.conf("orders", run.run_id) == {"region": "eu"}

"""The examples of sensors, and waits between DAGs, on the deployed stack."""

from pathlib import Path

import pytest
from tests import servers

from tidewheel.model.views import TriggerRequest

pytestmark = pytest.mark.stack
EXAMPLES = Path(__file__).parents[2] / "examples"


def example(path, *dag_ids):
    """Its text, with ids of the test's own, and poking each second."""
    text = (EXAMPLES / path).read_text().replace('"poke_interval": 60', '"poke_interval": 1')
    for dag_id in dag_ids:
        text = text.replace(f'"{dag_id}"', f'"{dag_id}_ID"')
    return text


def waiting_run(stack, dag_id, task_id):
    """Let the schedule start its latest run, and return it once the sensor has poked in vain."""
    stack.registered(dag_id)
    stack.service.dags.unpause(dag_id)
    (run,) = stack.until(lambda: stack.service.runs.of(dag_id))
    stack.until(lambda: "Waiting" in stack.log(run, task_id))
    assert run.run_type == "scheduled"
    return run


def test_cron_a_file_and_a_partition_lead_to_a_report(stack, upload, unique):
    with servers.postgresql() as uri:
        stack.deployment.vault.set("connection", "warehouse", uri)
        stack.deployment.vault.set("variable", "inbox_bucket", stack.outputs["InboxBucket"])
        text = example("warehouse/warehouse.py", "daily_report", "clean_orders")
        upload(warehouse=text.replace('"orders/', '"orders_ID/'))
        run = waiting_run(stack, f"daily_report_{unique}", "file")

        orders = "\ufeffid,country,cents\r\n1,de,100\r\n1,de,100\r\n2, DE ,250\r\n3,fr,\r\n4,fr,75\r\n"
        stack.drop(f"orders_{unique}/{run.logical_date:%Y-%m-%d}.csv", orders.encode())
        assert stack.results(stack.ended(f"clean_orders_{unique}")) == {"clean": 3}
        assert stack.ended(run.dag_id).state == "success"
    assert stack.results(run)["report"] == [["DE", 350], ["FR", 75]]


def test_files_in_hdfs_start_a_dag(stack, upload, unique):
    node = servers.NameNode()
    with servers.web(node) as port:
        stack.deployment.vault.set("connection", "webhdfs_default", f"hdfs://etl@127.0.0.1:{port}")
        upload(hdfs=example("hdfs/hdfs_arrivals.py", "watch_clicks", "load_clicks"))
        run = waiting_run(stack, f"watch_clicks_{unique}", "arrived")

        folder = f"/landing/clicks/{run.logical_date:%Y-%m-%d}"
        node.sizes = {f"{folder}/{name}": 10 for name in ("part-0", "part-1", "part-2._COPYING_")}
        stack.until(lambda: "2 of 3 files" in stack.log(run, "arrived"))
        node.sizes = {f"{folder}/part-{n}": 10 for n in range(3)}
        child = stack.ended(f"load_clicks_{unique}")
    assert (child.logical_date, stack.results(child)) == (run.logical_date, {"measure": 30})


BETWEEN = """
    from tidewheel import DAG, BashOperator, ExternalTaskSensor, FileSensor, TriggerDagRunOperator

    with DAG("parent_ID", schedule=None):
        ExternalTaskSensor(task_id="sense", external_dag_id="child_ID", external_task_id="work", poke_interval=3600)
        TriggerDagRunOperator(
            task_id="trigger",
            trigger_dag_id="child_ID",
            logical_date="{{ logical_date }}",
            wait_for_completion=True,
            poke_interval=3600,
        )
        FileSensor(task_id="file", filepath="/data/a.csv")

    with DAG("child_ID", schedule=None):
        BashOperator(task_id="work", bash_command="sleep 1")
"""


def test_waits_on_another_dag_end_with_it_and_a_file_needs_a_mount(stack, upload, unique):
    upload(between=BETWEEN)
    stack.registered(f"parent_{unique}")
    stack.service.runs.trigger(TriggerRequest(f"parent_{unique}"))
    run = stack.ended(f"parent_{unique}")
    tasks = {task.task_id: task for task in stack.service.runs.tasks(run.dag_id, run.run_id)}
    assert (tasks["sense"].state, tasks["trigger"].state) == ("success", "success")
    assert "mounts no EFS" in tasks["file"].error

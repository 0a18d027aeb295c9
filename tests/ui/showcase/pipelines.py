"""DAGs that fill every view of the console, for looking at it."""

import logging
import time
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Param, TaskGroup, task

from tidewheel import OnFile

log = logging.getLogger(__name__)
TODAY = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
DOC = """
### Daily revenue
Joins **orders** and **refunds**, then publishes to the warehouse.

- Runbook: [finance pipelines](https://example.com/runbook)
- If `load_warehouse` fails, clear it once the warehouse is back.
"""
PARAMS = {
    "region": Param("eu", enum=["eu", "us", "apac"], description="Whose orders to read."),
    "batch_size": Param(500, type="integer", minimum=1),
    "full_refresh": Param(False, type="boolean", description="Rebuild the table from the start."),
}


def daily(dag_id, days, **settings):
    start = TODAY - timedelta(days=days)
    return DAG(dag_id, schedule="@daily", start_date=start, catchup=True, is_paused_upon_creation=False, **settings)


def step(task_id, seconds=0.05):
    return task(task_id=task_id)(lambda: time.sleep(seconds))()


with daily(
    "daily_revenue",
    24,
    description="Orders and refunds into the warehouse",
    tags=["finance"],
    doc_md=DOC,
    params=PARAMS,
    max_active_runs=2,
):

    @task
    def regions():
        return ["eu", "us", "apac", "latam"]

    @task
    def convert(region):
        time.sleep(0.1)
        return {"region": region, "rows": 1200}

    @task(retries=1, retry_delay=timedelta(seconds=0.2))
    def load_warehouse(logical_date):
        for batch in range(1, 9):
            log.info("Loaded batch %d of 12 (500 rows)", batch)
        if (TODAY - logical_date).days in (0, 9):
            log.warning("The warehouse is slow to answer")
            raise ConnectionError("warehouse.internal:5439 refused the connection")

    with TaskGroup("extract") as extract:
        step("orders", 0.2)
        step("refunds")
    report = BashOperator(task_id="report", bash_command="echo revenue for {{ ds }} in {{ params.region }}")
    converted = convert.expand(region=extract >> regions())
    converted >> [load_warehouse(), step("check_totals")] >> report

with daily("customer_sync", 11, description="CRM contacts to the lake", tags=["crm"]):
    step("fetch") >> step("clean") >> step("store")

with daily("shards", 2, description="One task for each of 498 shards", tags=["platform"], max_active_runs=1):

    @task
    def shard(number):
        assert number != 317, "shard 317 has a bad checksum"

    step("plan") >> [shard.override(task_id=f"shard_{n:03}")(n) for n in range(498)] >> step("merge")

with daily("warehouse_models", 1, description="Five hundred models in twenty groups", tags=["dbt"], max_active_runs=1):
    groups = []
    for number in range(20):
        with TaskGroup(f"domain_{number:02}") as group:
            models = [step(f"model_{n:02}", 0) for n in range(25)]
            for n in range(1, 25):
                models[(n - 1) // 3] >> models[n]
        if groups:
            groups[(number - 1) // 3] >> group
        groups.append(group)

with daily("partner_feed", 0, description="Waits for the partner's file", tags=["ingest"]):
    task.sensor(task_id="wait_for_file", poke_interval=600, mode="reschedule")(lambda: False)() >> step("ingest")

with DAG("invoices", schedule=OnFile("invoices/*.csv", window=timedelta(minutes=30)), tags=["finance"]):
    step("load")

with DAG("weekly_digest", schedule="0 8 * * MON", start_date=TODAY - timedelta(days=60), catchup=True):
    step("send")

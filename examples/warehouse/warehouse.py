"""A daily report that waits for its data.

At 06:00 `daily_report` starts and waits for the day's file. The file's arrival starts `clean_orders`, which loads it
into a partition of its own. The report waits for that partition, and then runs.

It needs the connection `warehouse`, to PostgreSQL, and the Variable `inbox_bucket`, the stack's InboxBucket.
"""

import csv
import io
from datetime import UTC, date, datetime, timedelta
from pathlib import PurePosixPath

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.postgres.hooks.postgres import PostgresHook

from tidewheel import DAG, OnFile, task

WAITING = {"poke_interval": 60, "timeout": timedelta(hours=6)}

with DAG("daily_report", schedule="0 6 * * *", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False):
    file = S3KeySensor(
        task_id="file", bucket_name="{{ var.value.inbox_bucket }}", bucket_key="orders/{{ ds }}.csv", **WAITING
    )
    partition = SqlSensor(
        task_id="partition", conn_id="warehouse", sql="SELECT to_regclass('orders_{{ ds_nodash }}')", **WAITING
    )
    report = SQLExecuteQueryOperator(
        task_id="report",
        conn_id="warehouse",
        sql="SELECT country, sum(cents) FROM orders WHERE day = '{{ ds }}' GROUP BY country ORDER BY country",
    )
    file >> partition >> report

with DAG("clean_orders", schedule=OnFile("orders/*.csv"), max_active_runs=1):

    @task
    def clean(dag_run):
        (event,) = dag_run.conf["events"]
        day = date.fromisoformat(PurePosixPath(event["key"]).stem)
        text = S3Hook().read_key(event["key"], event["bucket"]).removeprefix("\ufeff")
        orders = {row["id"]: row for row in csv.DictReader(io.StringIO(text)) if row["cents"]}
        rows = [(day, row["id"], row["country"].strip().upper(), row["cents"]) for row in orders.values()]

        # One transaction, so that the sensor never sees a partition that is half full.
        with PostgresHook("warehouse").get_conn() as connection, connection.cursor() as sql:
            sql.execute(
                "CREATE TABLE IF NOT EXISTS orders (day date, id text, country text, cents int) PARTITION BY LIST (day)"
            )
            sql.execute(f"DROP TABLE IF EXISTS orders_{day:%Y%m%d}")
            sql.execute(f"CREATE TABLE orders_{day:%Y%m%d} PARTITION OF orders FOR VALUES IN (%s)", [str(day)])
            sql.executemany("INSERT INTO orders VALUES (%s, %s, %s, %s)", rows)
        return len(rows)

    clean()

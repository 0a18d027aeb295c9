"""Starts a DAG when files have arrived in HDFS, which sends no events: a sensor waits, and then a trigger fires.

It needs the connection `webhdfs_default`, such as hdfs://etl@namenode:9870.
"""

from datetime import UTC, datetime, timedelta

from airflow.providers.apache.hdfs.hooks.webhdfs import WebHDFSHook

from tidewheel import DAG, TriggerDagRunOperator, WebHdfsSensor, task

FOLDER = "/landing/clicks/{{ ds }}"
WAITING = {"poke_interval": 60, "timeout": timedelta(hours=12)}

with DAG("watch_clicks", schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False):
    arrived = WebHdfsSensor(task_id="arrived", filepath=FOLDER, min_files=3, **WAITING)
    start = TriggerDagRunOperator(
        task_id="start", trigger_dag_id="load_clicks", logical_date="{{ logical_date }}", conf={"folder": FOLDER}
    )
    arrived >> start

with DAG("load_clicks", schedule=None):

    @task
    def measure(dag_run):
        return WebHDFSHook().get_conn().du(dag_run.conf["folder"])

    measure()

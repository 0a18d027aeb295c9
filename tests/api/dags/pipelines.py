"""The DAGs that the tests of the service, the API and the console act on."""

import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param, TaskGroup, task

from tidewheel import OnFile

MARKUP = "<img src=x onerror=document.title='run'><b>bold</b>"
START = datetime(2026, 1, 1, tzinfo=UTC)

with DAG("orders", tags=["finance", "daily"]):

    @task
    def extract():
        return {"rows": 3, "api_key": "k-123", "day": START.date()}

    @task(retries=1, retry_delay=timedelta(0))
    def load(dag_run, ti):
        print(f"try {ti.try_number} at {ti.log_url}")
        if not Path(dag_run.conf.get("gate", "/")).exists():
            raise ConnectionError("the warehouse is down")

    extract() >> load() >> BashOperator(task_id="report", bash_command="echo {{ dag.dag_id }}")

with DAG("slow", tags=["finance"]):

    @task
    def wait(dag_run):
        print("before the gate", flush=True)
        while not Path(dag_run.conf["gate"]).exists():
            time.sleep(0.05)
        print("after the gate")

    wait()

with DAG("mapped"):
    with TaskGroup("prepare"):
        numbers = task(task_id="numbers")(lambda: [1, 2, 3])()
    task(task_id="double")(lambda n: 2 * n).expand(n=numbers)
    task(task_id="square")(lambda n: n * n).expand(n=numbers)

with DAG("chatty"):
    task(task_id="write")(lambda: print("\n".join(f"{n} žluťoučký kůň 🐎" for n in range(200_000))))()

with DAG(
    "markup",
    description=MARKUP,
    tags=[MARKUP],
    doc_md=f"**Hello** {MARKUP} [x](javascript:1) ![y](https://example.com/y)",
):

    @task(multiple_outputs=False)
    def speak():
        print(f"{MARKUP} \x1b[31mred\x1b[0m \u202e")
        return MARKUP

    speak()

FORM = {
    "region": Param("eu", enum=["eu", "us"]),
    "size": Param(5, type="integer", minimum=1),
    "full": Param(False, type="boolean"),
    "ids": Param([], type="array"),
    "password": Param("hunter2", type="string"),
}
with DAG("form", params=FORM):
    task(task_id="echo", multiple_outputs=False)(lambda params: {**params, "password": len(params["password"])})()

for dag_id in ("history", "missed"):
    with DAG(dag_id, schedule="@daily", start_date=START, end_date=START + timedelta(days=9), catchup=True):
        EmptyOperator(task_id="nothing")

with DAG("sensing"):
    task.sensor(task_id="poke", poke_interval=3600, mode="reschedule")(lambda: False)()

with DAG("gathering", schedule=OnFile("in/*.csv", window=timedelta(hours=1))):
    EmptyOperator(task_id="nothing")

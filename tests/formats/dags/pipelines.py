import random
from datetime import UTC, datetime, timedelta

from tidewheel import DAG, Asset, OnFile, PythonSensor, Variable, task

START = datetime(2026, 1, 1, tzinfo=UTC)

with DAG("finished", schedule="@daily", start_date=START, end_date=START + timedelta(days=2), catchup=True):

    @task
    def numbers():
        print("día", random.Random(0).randbytes(12_000).hex())
        return list(range(40))

    @task(pool="narrow")
    def double(number):
        return 2 * number

    @task(outlets=[Asset("left")])
    def large(doubles):
        return [sum(doubles), random.Random(1).randbytes(12_000).hex()]

    large(double.expand(number=numbers()))

with DAG("waiting", schedule=None, max_active_runs=1):

    @task(retries=1, retry_delay=timedelta(hours=1))
    def flaky(ti):
        assert ti.try_number > 1

    ready = lambda: Variable.get("go") == "yes"  # noqa: E731
    [flaky(), PythonSensor(task_id="wait", python_callable=ready, poke_interval=3600, timeout=10**10)] >> task(
        lambda dag_run: dag_run.conf["n"], task_id="then"
    )()

with DAG("windowed", schedule=OnFile("*.csv", window=timedelta(hours=1))):
    task(lambda dag_run: [event["key"] for event in dag_run.conf["events"]], task_id="keys")()

with DAG("both", schedule=[Asset("left"), Asset("right")]):
    task(lambda: None, task_id="nothing")()

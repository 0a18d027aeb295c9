"""A small pipeline that needs nothing but Tidewheel: tidewheel run examples/weather.py"""

import random
from datetime import datetime

from airflow.decorators import dag, task
from airflow.operators.bash import BashOperator


@dag(schedule="0 6 * * *", start_date=datetime(2026, 1, 1), catchup=False, default_args={"retries": 2})
def weather():
    @task
    def stations():
        return ["Oslo", "Lagos", "Lima"]

    @task
    def measure(station, ds):
        """Stands in for a call to a weather service."""
        return {"station": station, "celsius": random.Random(f"{station} {ds}").randint(-5, 35)}

    @task
    def warmest(readings):
        return max(readings, key=lambda reading: reading["celsius"])["station"]

    winner = warmest(measure.expand(station=stations()))
    BashOperator(task_id="announce", bash_command='echo "Warmest on {{ ds }}: $STATION"', env={"STATION": winner})


weather()

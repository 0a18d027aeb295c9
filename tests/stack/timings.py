"""How promptly the emulated stack acts. Run it on a quiet machine: `pytest -s tests/stack/timings.py`."""

import time

EVERY_TEN_SECONDS = """
    from datetime import datetime
    from airflow import DAG
    from airflow.operators.python import PythonOperator

    with DAG("ten_ID", schedule="*/10 * * * * *", start_date=datetime(2024, 1, 1), catchup=False,
             is_paused_upon_creation=False):
        PythonOperator(task_id="nothing", python_callable=list)
"""


def test_an_upload_is_live_in_five_seconds_and_tasks_start_within_two_of_their_time(stack, upload, unique):
    dag_id, began = f"ten_{unique}", time.monotonic()
    upload(ten=EVERY_TEN_SECONDS)
    stack.registered(dag_id)
    live = time.monotonic() - began
    stack.until(lambda: len(stack.service.runs.of(dag_id, state="success")) > 7, seconds=120)
    # The first slot had passed before the upload.
    runs = stack.service.runs.of(dag_id, state="success")[:-1]
    late = [
        (stack.service.runs.tasks(dag_id, run.run_id)[0].started_at - run.run_after).total_seconds() for run in runs
    ]
    print(
        f"\nLive after {live:.1f} s. {len(late)} tasks started {min(late):.2f} to {max(late):.2f} s after their time."
    )
    assert live < 5 and 0 <= min(late) <= max(late) < 2

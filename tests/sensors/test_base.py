"""What every sensor does: its interval, its timeout, its errors and its memory."""

import json
import subprocess
import sys
from datetime import datetime, time, timedelta
from itertools import pairwise

import pendulum
import pytest
from tests.waiting import START, write

import tidewheel as tw
from tidewheel.authoring.exceptions import DefinitionError
from tidewheel.authoring.graphs import build_graph

MODES = pytest.mark.parametrize("mode", ["poke", "reschedule"])


def sensing(bench, answer, **options):
    """Run one sensor whose poke is `answer(seconds since the start)`. Returns the run, and when it poked."""
    times = []

    def poke():
        times.append(round(bench.elapsed))
        return answer(times[-1])

    return bench.alone(lambda: tw.PythonSensor(task_id="s", python_callable=poke, **options)), times


def broken(_):
    raise PermissionError("access denied")


@MODES
def test_it_pokes_each_minute_and_returns_its_value(bench, mode):
    run, times = sensing(bench, lambda at: tw.PokeReturnValue(at >= 180, {"at": at}), mode=mode)
    assert (times, run.results, run.tries) == ([0, 60, 120, 180], {"s": {"at": 180}}, {"s": 1})


def test_it_waits_for_days(bench):
    _, times = sensing(bench, lambda at: at >= 4 * 86400, poke_interval=timedelta(days=2))
    assert times == [0, 2 * 86400, 4 * 86400]


def test_backoff_doubles_with_jitter_up_to_max_wait(bench):
    _, times = sensing(bench, lambda at: at > 3000, exponential_backoff=True, max_wait=600)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    assert all(30 * 2**n <= gap < 60 * 2**n for n, gap in enumerate(gaps[:4]))
    assert gaps[:4] != [30, 60, 120, 240] and gaps[-1] == 600


@MODES
def test_it_times_out_though_its_first_poke_raised(bench, mode):
    options = {"timeout": 60, "retries": 1, "retry_delay": 10, "poke_interval": 10}
    run, times = sensing(bench, lambda at: at == 0 and broken(at), mode=mode, **options)
    assert (run.states, times[-1]) == ({"s": "failed"}, 60)


@MODES
def test_one_timeout_spans_the_tries_and_is_final(bench, mode):
    options = {"timeout": 600, "retries": 3, "retry_delay": 50, "poke_interval": 50}
    run, times = sensing(bench, lambda at: at == 100 and broken(at), mode=mode, **options)
    assert (run.states, run.tries, times[-1]) == ({"s": "failed"}, {"s": 2}, 600)
    assert "timeout of 600 s" in run.errors["s"]
    assert any("600 s" in alert.text for alert in bench.alerts)


@MODES
@pytest.mark.parametrize(
    ("answer", "flag", "state"),
    [
        (lambda _: False, "soft_fail", "skipped"),
        (broken, "soft_fail", "failed"),
        (broken, "never_fail", "skipped"),
        (lambda at: at or broken(at), "silent_fail", "success"),
    ],
)
def test_running_out_of_time_may_skip_and_an_error_fails(bench, mode, answer, flag, state):
    run, _ = sensing(bench, answer, mode=mode, timeout=100, **{flag: True})
    assert run.states == {"s": state}


@pytest.mark.parametrize(("mode", "state"), [("poke", "failed"), ("reschedule", "success")])
def test_execution_timeout_spans_the_try_unless_it_reschedules(bench, mode, state):
    run, _ = sensing(bench, lambda at: at >= 300, mode=mode, execution_timeout=timedelta(seconds=100))
    assert run.states == {"s": state}


def test_lost_messages_far_apart_do_not_add_up(bench, monkeypatch):
    deliver, losses = bench._deliver, [100 * 60, 250 * 60, 400 * 60]

    def lossy(message_id):
        if losses and bench.elapsed >= losses[0]:
            losses.pop(0)
            bench._queue.finish(bench._queue.take(message_id))
        else:
            deliver(message_id)

    monkeypatch.setattr(bench, "_deliver", lossy)
    run, times = sensing(bench, lambda at: at >= 520 * 60, mode="reschedule")
    assert (run.state, run.tries, losses) == ("success", {"s": 1}, [])
    assert len(times) >= 500


def test_state_on_self_reaches_the_next_pokes_process(tmp_path):
    counting = """
        import os
        from airflow import DAG
        from airflow.sensors.base import BaseSensorOperator, PokeReturnValue

        class Counting(BaseSensorOperator):
            processes = []

            def poke(self, context):
                self.count = getattr(self, "count", 0) + 1
                self.processes.append(os.getpid())
                return PokeReturnValue(self.count == 3, len(set(self.processes)))

        with DAG("counting", schedule=None):
            Counting(task_id="s", poke_interval=0.01, timeout=60)
    """
    command = [sys.executable, "-m", "tidewheel", "run", write(tmp_path, counting=counting), "--json"]
    done = subprocess.run(command, capture_output=True, cwd=tmp_path)
    assert [task["return_value"] for task in json.loads(done.stdout)["tasks"]] == [3]


def test_a_sensor_with_a_connection_shares_a_pool_of_four():
    from airflow.providers.common.sql.sensors.sql import SqlSensor

    with tw.DAG("pools", schedule=None) as dag:
        SqlSensor(task_id="plain", conn_id="warehouse", sql="")
        SqlSensor.partial(task_id="mapped", conn_id="warehouse").expand(sql=["a", "b"])
        SqlSensor(task_id="templated", conn_id="{{ params.db }}", sql="")
        SqlSensor(task_id="own", conn_id="warehouse", sql="", pool="mine")
        tw.FileSensor(task_id="file", filepath="/data")
    assert {node.task_id: (node.pool, node.pool_size) for node in build_graph(dag, "f.py").nodes} == {
        "plain": ("pokes:warehouse", 4),
        "mapped": ("pokes:warehouse", 4),
        "templated": ("pokes:pools.templated", 4),
        "own": ("mine", 1),
        "file": (None, 1),
    }


def test_waiting_sensors_hold_no_slot_of_the_pool(bench):
    class Rows(tw.BaseSensorOperator):
        def __init__(self, conn_id, **kwargs):
            super().__init__(**kwargs)
            self.conn_id = conn_id

        def poke(self, context):
            return bench.now - context["ti"].job.since >= timedelta(minutes=1)

    run = bench.alone(lambda: [Rows(task_id=f"s{n}", conn_id="db") for n in range(12)])
    assert (run.state, bench.took) == ("success", 60)


@pytest.mark.parametrize(
    ("sensor", "options", "seconds"),
    [
        (tw.DateTimeSensor, {"target_time": "2026-03-05T09:00:07+00:00"}, 3 * 86400 + 7),
        (tw.DateTimeSensor, {"target_time": "{{ macros.ds_add(ds, 1) }}"}, 15 * 3600),
        (tw.DateTimeSensor, {"target_time": datetime(2020, 1, 1)}, 0),
        (tw.DateTimeSensor, {"target_time": START + timedelta(days=9), "deferrable": True}, 9 * 86400),
        (tw.TimeSensor, {"target_time": time(11, 30)}, 5400),
        (tw.TimeDeltaSensor, {"delta": timedelta(hours=2)}, 7200),
        (tw.WaitSensor, {"time_to_wait": "{{ 2 + 3 }}"}, 300),
        (tw.DayOfWeekSensor, {"week_day": {"Sunday", "wednesday"}}, 39 * 3600),
        (tw.DayOfWeekSensor, {"week_day": "Monday", "use_task_logical_date": True}, 0),
    ],
)
def test_time_sensors_sleep_straight_to_their_moment(bench, sensor, options, seconds):
    run = bench.alone(
        lambda: sensor(task_id="s", **options), start_date=pendulum.datetime(2026, 1, 1, tz="Europe/Paris")
    )
    assert (run.state, bench.took) == ("success", seconds)
    assert run.log("s").count("Waiting") <= 2


def test_a_time_sensor_heeds_its_timeout(bench):
    run = bench.alone(
        lambda: tw.DayOfWeekSensor(task_id="s", week_day="Friday", use_task_logical_date=True, timeout=90)
    )
    assert (run.state, bench.took) == ("failed", 90)
    assert "waiting for Friday" in run.errors["s"]


@pytest.mark.parametrize(("statuses", "state"), [("3 3 0", "success"), ("3 1 0", "failed")])
def test_bash_sensor_waits_only_on_its_retry_exit_code(bench, tmp_path, statuses, state):
    command = f"echo >> {tmp_path}/n; exit $(echo {statuses} | cut -d' ' -f$(wc -l < {tmp_path}/n))"
    assert bench.alone(lambda: tw.BashSensor(task_id="s", bash_command=command, retry_exit_code=3)).state == state


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tw.BashSensor(task_id="s", bash_command="", mode="async"), "no mode 'async'"),
        (lambda: tw.BashSensor(task_id="s", bash_command="", poke_interval=-1), "not negative"),
        (lambda: tw.TimeSensor(task_id="s", target_time="06:30"), "time of day"),
        (lambda: tw.DayOfWeekSensor(task_id="s", week_day="Funday"), "not a day"),
        (lambda: tw.ExternalTaskSensor(task_id="s", external_dag_id="d", allowed_states=["skipped"]), "A run has no"),
        (lambda: tw.TriggerDagRunOperator(task_id="s", trigger_dag_id="d", failed_states=["bad"]), "no state 'bad'"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()

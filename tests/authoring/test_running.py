"""What tasks do at run time, beyond the recorded cases."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest
from airflow import sdk
from airflow.operators.datetime import BranchDateTimeOperator
from airflow.operators.weekday import BranchDayOfWeekOperator

from tidewheel import (
    DAG,
    AirflowSkipException,
    BashOperator,
    EmptyOperator,
    Param,
    PythonOperator,
    PythonSensor,
    limits,
    task,
    task_group,
)


@dataclass
class Row:
    day: date
    amount: Decimal


def passed_on(tidewheel, value):
    with DAG("xcom", schedule=None) as dag:
        task(lambda given: given, task_id="take")(task(lambda: value, task_id="give")())
    return tidewheel.run(dag)


@pytest.mark.parametrize(
    "value",
    [
        datetime(2024, 1, 2, 3, tzinfo=UTC),
        {"a": {1, 2}, "b": b"\0", "c": timedelta(1), "d": float("inf")},
        [Row(date(2024, 1, 2), Decimal("1.10"))],
        {"__tidewheel__": "object", "value": {}, "of": "os:system", "version": 0},
        2**70,
    ],
)
def test_a_value_keeps_its_type(tidewheel, value):
    assert passed_on(tidewheel, value).results["take"] == value


@pytest.mark.parametrize("size", [70 * limits.KB, 500 * limits.KB, 10 * limits.MB])
def test_a_large_value_is_passed_on(tidewheel, size):
    assert passed_on(tidewheel, "x" * size).results["take"] == "x" * size


def test_a_value_that_cannot_be_kept_names_its_task(tidewheel):
    error = passed_on(tidewheel, "x" * (limits.XCOM_BYTES + limits.MB)).errors["give"]
    assert "'give' to 65.0 MB" in error
    assert "task 'give' cannot be kept" in passed_on(tidewheel, object()).errors["give"]


def test_a_join_waits_for_the_chosen_arm(tidewheel):
    answers = [True, False]
    with DAG("join", schedule=None) as dag:
        slow = PythonSensor(task_id="slow", python_callable=answers.pop, poke_interval=600)
        join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        task.branch(lambda: "slow", task_id="branch")() >> [slow, EmptyOperator(task_id="other")] >> join
    run = tidewheel.run(dag)
    assert run.states == {"branch": "success", "slow": "success", "other": "skipped", "join": "success"}
    assert run.get_task_instance("join").start_date - run.start_date >= timedelta(seconds=600)


def test_each_index_of_a_mapped_group_is_judged_by_its_own_tasks(tidewheel):
    @task_group
    def g(side):
        branch = task.branch(lambda side: f"g.{side}", task_id="branch")(side)
        join = EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        branch >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")] >> join
        task.short_circuit(lambda side: side == "left", task_id="stop")(side) >> EmptyOperator(task_id="after")

    with DAG("groups", schedule=None) as dag:
        g.expand(side=task(lambda: ["left", "right"], task_id="sides")())
    states = tidewheel.run(dag).states
    assert states["g.left"] == states["g.after"] == ["success", "skipped"]
    assert states["g.right"] == ["skipped", "success"]
    assert states["g.join"] == ["success", "success"]


def test_callbacks_see_each_ending(tidewheel):
    seen = []

    def note(name):
        return lambda context: seen.append((name, context["ti"].task_id, str(context.get("exception", ""))))

    def act(ti):
        raise AirflowSkipException if ti.task_id == "skips" else KeyError(ti.try_number)

    callbacks = {f"on_{name}_callback": note(name) for name in ("execute", "success", "failure", "retry", "skipped")}
    with DAG("calls", schedule=None, default_args=callbacks, on_failure_callback=note("dag")) as dag:
        PythonOperator(task_id="fails", python_callable=act, retries=1)
        PythonOperator(task_id="skips", python_callable=act)
        BashOperator(task_id="works", bash_command="true", on_success_callback=[lambda _: 1 / 0, note("second")])
    run = tidewheel.run(dag)
    assert run.states == {"fails": "failed", "skips": "skipped", "works": "success"}
    assert [(name, error) for name, task_id, error in seen if task_id == "fails"] == [
        ("execute", ""),
        ("retry", "1"),
        ("execute", ""),
        ("failure", "2"),
        ("dag", ""),
    ]
    assert {("skipped", "skips", ""), ("second", "works", "")} <= set(seen)
    assert "ZeroDivisionError" in run.log("works")


def test_retries_back_off_up_to_their_cap(tidewheel):
    times = []
    with DAG("backoff", schedule=None) as dag:

        @task(retries=4, retry_delay=100, retry_exponential_backoff=True, max_retry_delay=timedelta(seconds=500))
        def fail():
            times.append(tidewheel.now.timestamp())
            raise ValueError

        fail()
    assert tidewheel.run(dag).tries == {"fail": 5}
    gaps = [round(later - earlier) for earlier, later in pairwise(times)]
    assert 100 <= gaps[0] <= 200 <= gaps[1] <= 400 <= gaps[2] <= gaps[3] == 500


def test_conf_that_breaks_a_params_schema_starts_no_run(tidewheel):
    with DAG("params", schedule=None, params={"n": Param(1, type="integer", maximum=5)}) as dag:
        BashOperator(task_id="t", bash_command="echo {{ params.n }}")
    assert tidewheel.run(dag, conf={"n": 5}).results == {"t": "5"}
    with pytest.raises(Exception, match="maximum of 5"):
        tidewheel.run(dag, conf={"n": 6})


def test_earlier_runs_can_be_read(tidewheel):
    with DAG("history", schedule=None) as dag:

        @task
        def count(ti, prev_execution_date_success):
            return [(ti.xcom_pull("count", include_prior_dates=True) or [0])[0] + 1, prev_execution_date_success]

        count()
    assert tidewheel.run(dag, logical_date="2024-01-01").results["count"] == [1, None]
    assert tidewheel.run(dag, logical_date="2024-01-02").results["count"] == [2, datetime(2024, 1, 1, tzinfo=UTC)]


def test_files_in_run_dir_follow_the_run(tidewheel):
    def shell(name, command):
        return BashOperator(task_id=name, bash_command="cd {{ run_dir }}; " + command)

    def wait(**context):
        with open(os.path.join(context["run_dir"], "pokes"), "a+") as file:
            file.write("x")
            return file.tell() == 3

    with DAG("files", schedule=None) as dag:
        first = shell("first", "mkdir d; echo 1 > d/a; echo 1 > gone; echo 'cat d/a b pokes' > show; chmod +x show")
        middle = [
            shell("changes", "echo 2 > d/a; rm gone"),
            shell("adds", "echo 3 > b"),
            PythonSensor(task_id="waits", python_callable=wait),
        ]
        first >> middle >> shell("last", "echo $(ls) $(sh -c ./show)")
        shell("apart", "ls | wc -l")
    for _ in range(2):
        results = tidewheel.run(dag).results
        assert (results["last"], results["apart"]) == ("b d pokes show 2 3 xxx", "0")


def test_too_much_in_run_dir_is_refused(tidewheel):
    with DAG("files", schedule=None) as dag:
        BashOperator(task_id="t", bash_command="truncate -s 2G {{ run_dir }}/big")
    assert "With big" in tidewheel.run(dag).errors["t"]


def test_a_tasks_state_outlives_its_try_and_no_more(tidewheel):
    with sdk.DAG("state") as dag:

        @task(retries=1)
        def work(item, task_state_store):
            if (job := task_state_store.get("job")) is None:
                task_state_store.set("job", item)
                task_state_store.set("brief", 1, retention=timedelta(0))
                raise ConnectionError
            brief = task_state_store.get("brief")
            task_state_store.clear()
            return [job, brief, task_state_store.get("job")]

        work.expand(item=["a", "b"])
    for _ in range(2):
        run = tidewheel.run(dag)
        assert (run.results["work"], run.tries["work"]) == ([["a", None, None], ["b", None, None]], [2, 2])


@pytest.mark.parametrize(
    ("error", "tries", "waited"), [(KeyError, 1, 0), (ConnectionResetError, 3, 20), (OSError, 3, 600)]
)
def test_a_retry_policy_chooses_by_the_exception(tidewheel, error, tries, waited):
    rules = [
        sdk.RetryRule("builtins.LookupError", sdk.RetryAction.FAIL),
        sdk.RetryRule(ConnectionError, retry_delay=10),
    ]
    with sdk.DAG("policy") as dag:

        @task(retries=2, retry_policy=sdk.ExceptionRetryPolicy(rules))
        def fail():
            raise error

        fail()
    run = tidewheel.run(dag)
    assert (run.tries["fail"], round((run.end_date - run.start_date).total_seconds())) == (tries, waited)


@pytest.mark.parametrize(
    ("operator", "options", "chosen"),
    [
        (BranchDateTimeOperator, {"target_lower": time(22), "target_upper": time(1)}, "yes"),
        (BranchDateTimeOperator, {"target_lower": None, "target_upper": datetime(2024, 6, 15, 22)}, "no"),
        (BranchDayOfWeekOperator, {"week_day": {"Saturday", "Sunday"}}, "yes"),
        (BranchDayOfWeekOperator, {"week_day": "Saturday", "use_task_logical_date": True}, "no"),
    ],
)
def test_branching_on_the_calendar(tidewheel, operator, options, chosen):
    tidewheel.now = datetime(2024, 6, 15, 23, tzinfo=UTC)
    with DAG("calendar", schedule=None) as dag:
        branch = operator(task_id="b", follow_task_ids_if_true="yes", follow_task_ids_if_false="no", **options)
        branch >> [EmptyOperator(task_id="yes"), EmptyOperator(task_id="no")]
    assert tidewheel.run(dag, logical_date="2024-06-10").results["b"] == chosen


def test_a_path_in_run_dir_can_be_passed_on(tidewheel):
    with DAG("paths", schedule=None) as dag:

        @task
        def write(run_dir):
            Path(run_dir, "a.txt").write_text("kept")
            return [f"{run_dir}/a.txt"]

        task(lambda path: Path(path).read_text(), task_id="read").expand(path=write())
    assert tidewheel.run(dag).results["read"] == ["kept"]


def test_an_xcom_from_a_callback_is_not_lost_in_silence(tidewheel):
    with DAG("late", schedule=None) as dag:
        EmptyOperator(task_id="t", on_success_callback=lambda context: context["ti"].xcom_push("k", 1))
    assert tidewheel.run(dag).state == "success"
    assert ["Push it from the task" in alert.text for alert in tidewheel.alerts] == [True]


def test_a_bash_task_may_have_several_outputs(tidewheel):
    with DAG("outputs", schedule=None) as dag:
        stats = task.bash(
            lambda: """echo '{"n": 1}'""", task_id="a", multiple_outputs=True, output_processor=json.loads
        )()
        task(lambda n: n + 1, task_id="b")(stats["n"])
    assert tidewheel.run(dag).results["b"] == 2

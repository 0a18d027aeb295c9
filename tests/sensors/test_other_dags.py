"""ExternalTaskSensor, TriggerDagRunOperator, and the waits that can never end."""

from datetime import timedelta

import pytest
from tests.waiting import START, write

import tidewheel as tw
from tidewheel.engine.controls import Selection
from tidewheel.local import oneshot

HOUR = timedelta(hours=1)


@pytest.fixture
def upstream(bench):
    """`quick` ends after 100 s, and the group after 300 s. Then `bad` fails if the conf says so."""
    with tw.DAG("up", schedule=None) as dag:
        quick = tw.WaitSensor(task_id="quick", time_to_wait=timedelta(seconds=100))
        with tw.TaskGroup("loads") as loads, tw.TaskGroup("inner"):
            tw.WaitSensor.partial(task_id="each").expand(time_to_wait=[timedelta(seconds=s) for s in (50, 200)])
            tw.WaitSensor.partial(task_id="none").expand(time_to_wait=[])

        @tw.task(trigger_rule="all_done")
        def bad(dag_run):
            assert not dag_run.conf.get("fail")
            return dag_run.conf

        quick >> loads >> bad()
    bench.add(dag)


def trigger(**options):
    return tw.TriggerDagRunOperator(task_id="trigger", trigger_dag_id="up", **options)


def sensor(**options):
    return tw.ExternalTaskSensor(task_id="s", **{"external_dag_id": "up", "poke_interval": HOUR} | options)


@pytest.mark.parametrize(
    ("options", "state", "seconds", "most_pokes"),
    [
        ({"external_task_id": "quick"}, "success", 100, 2),
        ({"external_task_ids": ["quick", "loads.inner.each"]}, "success", 300, 4),
        ({"external_task_group_id": "loads", "allowed_states": ["success", "skipped"]}, "success", 300, 4),
        ({"external_task_group_id": "loads", "skipped_states": ["skipped"]}, "skipped", None, 2),
        ({"allowed_states": ["failed"]}, "success", 300, 2),
        ({"external_task_id": "bad", "failed_states": ["failed"]}, "failed", 300, 2),
        ({"failed_states": ["failed"], "soft_fail": True}, "skipped", 300, 2),
    ],
)
def test_a_change_ends_the_wait_before_the_next_poke(bench, upstream, options, state, seconds, most_pokes):
    def make():
        sensor(**options)
        late = tw.WaitSensor(task_id="late", time_to_wait=timedelta(seconds=10))
        late >> trigger(logical_date="{{ logical_date }}", conf={"fail": True})

    run = bench.alone(make)
    assert run.states["s"] == state
    assert seconds is None or bench.took == 10 + seconds
    assert run.log("s").count("Waiting") <= most_pokes


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ({"execution_delta": HOUR}, "success"),
        ({"execution_delta": 3 * HOUR}, "failed"),
        ({"execution_date_fn": lambda date: [date - HOUR, date - 2 * HOUR]}, "success"),
        ({"execution_date_fn": lambda date: [date - HOUR, date]}, "failed"),
        ({"execution_date_fn": lambda logical_date, ds, **_: logical_date.replace(hour=int(ds[-1]) + 5)}, "success"),
        ({"match_within": HOUR}, "success"),
        ({"match_within": HOUR / 2}, "failed"),
    ],
)
def test_dates(bench, upstream, options, state):
    for hours in (1, 2):
        bench.run("up", logical_date=START - hours * HOUR)
    with tw.DAG("down", schedule=None) as dag:
        sensor(timeout=0, **options)
    run = bench.run(dag, logical_date=START)
    assert run.state == state, run.errors


def test_a_date_with_no_run_is_reported_with_those_near_it(bench, upstream):
    for minutes in (-1, 1):
        bench.run("up", logical_date=START + timedelta(minutes=minutes))
    with tw.DAG("down", schedule=None) as dag:
        sensor(timeout=0)
    error = bench.run(dag, logical_date=START).errors["s"]
    assert "up at 2026-03-02T09:00:00+00:00, which has no run" in error
    assert "T08:59:00" in error and "T09:01:00" in error


@pytest.mark.parametrize(
    ("options", "message"),
    [({"external_dag_id": "nope"}, "no DAG 'nope'"), ({"external_task_id": "quik"}, "Did you mean 'quick'")],
)
def test_check_existence(bench, upstream, options, message):
    assert message in bench.alone(lambda: sensor(check_existence=True, **options)).errors["s"]


def child_result(bench, run):
    (row,) = bench.service.runs.xcoms("up", run.xcoms("trigger_run_id")["trigger"], key="return_value")
    return row.value


@pytest.mark.parametrize("conf", [{"day": "{{ ds }}"}, '{"day": "{{ ds }}"}'])
def test_a_trigger_passes_its_conf_and_wakes_when_the_child_ends(bench, upstream, conf):
    run = bench.alone(lambda: trigger(conf=conf, wait_for_completion=True, poke_interval=3600))
    assert (run.state, bench.took, child_result(bench, run)) == ("success", 300, '{"day":"2026-03-02"}')
    assert len(bench.service.runs.of("up")) == 1


def test_a_failed_child_fails_only_a_trigger_that_waits(bench, upstream):
    assert bench.alone(lambda: trigger(conf={"fail": 1}, wait_for_completion=True)).state == "failed"
    assert (bench.alone(lambda: trigger(conf={"fail": 1})).state, bench.took) == ("success", 0)


@pytest.mark.parametrize("deferrable", [False, True])
def test_a_reset_child_gets_the_new_conf_and_its_new_outcome_is_awaited(bench, upstream, deferrable):
    options = {"trigger_run_id": "fixed", "reset_dag_run": True, "wait_for_completion": True, "deferrable": deferrable}
    assert bench.alone(lambda: trigger(conf={"fail": 1}, **options)).state == "failed"
    run = bench.alone(lambda: trigger(conf={"v": 2}, **options))
    assert (run.state, bench.took, child_result(bench, run)) == ("success", 300, '{"v":2}')


def test_repeating_the_trigger_makes_no_second_child(bench, upstream):
    def lose_the_reply(context, result):
        assert context["ti"].try_number > 1

    run = bench.alone(lambda: trigger(execution_date="{{ ds }}", post_execute=lose_the_reply, retries=1))
    assert (run.state, run.tries, len(bench.service.runs.of("up"))) == ("success", {"trigger": 2}, 1)


def test_a_cleared_trigger_awaits_the_childs_new_outcome(bench, upstream):
    options = {"trigger_run_id": "fixed", "reset_dag_run": True, "wait_for_completion": True, "deferrable": True}
    run = bench.alone(lambda: trigger(**options))
    bench.service.runs.clear(run.dag_id, run.run_id, Selection())
    assert bench.finish(run) == "success"
    (task,) = bench.service.runs.tasks(run.dag_id, run.run_id)
    assert (task.tries, (task.ended_at - task.started_at).seconds) == (2, 300)


def test_children_of_one_instant_each_get_a_date(bench):
    from airflow.sdk import DAG

    with DAG("up") as child:
        tw.task(task_id="day")(lambda ds: ds)()
    bench.add(child)
    partial = tw.TriggerDagRunOperator.partial(task_id="t", trigger_dag_id="up", reset_dag_run=True)
    bench.alone(lambda: partial.expand(conf=[{"n": n} for n in range(100)]))
    assert len({run.logical_date for run in bench.service.runs.of("up", limit=200)}) == 100


def test_another_tasks_run_is_a_conflict(bench, upstream):
    bench.run("up", run_id="fixed")
    assert "reset_dag_run=True" in bench.alone(lambda: trigger(trigger_run_id="fixed")).errors["trigger"]
    run = bench.alone(lambda: trigger(trigger_run_id="fixed", skip_when_already_exists=True))
    assert run.states == {"trigger": "skipped"}


def test_a_paused_child_is_named(bench, upstream):
    bench.run("up")
    bench.service.dags.pause("up")
    run = bench.alone(lambda: trigger(wait_for_completion=True))
    assert run.state == "success" and "up is paused" in run.log("trigger")
    assert "up is paused" in bench.alone(lambda: trigger(fail_when_dag_is_paused=True)).errors["trigger"]


def test_the_timeout_of_a_deadlock_names_the_cycle(bench):
    with tw.DAG("up", schedule=None) as child:
        sensor(external_dag_id="parent", timeout=HOUR)
    with tw.DAG("parent", schedule=None) as parent:
        trigger(logical_date="{{ logical_date }}", wait_for_completion=True, poke_interval=3600)
    bench.add(child)
    assert bench.run(parent).state == "failed"
    assert any("up.s" in alert.text and "parent.trigger" in alert.text for alert in bench.alerts)


def test_check_finds_deadlocks_dates_that_never_meet_and_busy_sensors(tmp_path):
    dags = """
        from datetime import datetime, timedelta
        from airflow import DAG
        from airflow.sensors.external_task import ExternalTaskSensor
        from airflow.utils.task_group import TaskGroup

        def waits(dag_id, schedule, other, **options):
            with DAG(dag_id, schedule=schedule, start_date=datetime(2026, 1, 1)), TaskGroup("g"):
                ExternalTaskSensor(task_id="s", external_dag_id=other, **options)

        waits("a", "0 3 * * *", "b", external_task_group_id="g")
        waits("b", "0 3 * * *", "a")
        waits("yesterday", "0 3 * * *", "yesterday", execution_delta=timedelta(days=1))
        waits("never", "0 4 * * *", "a")
        waits("shifted", "0 4 * * *", "a", execution_delta=timedelta(hours=1))
        waits("window", "0 4 * * *", "a", match_within=timedelta(hours=2))
        waits("dense", "* * * * *", "a", poke_interval=29)
        waits("typo", "0 3 * * *", "a", external_task_id="s")
    """
    with oneshot.load(write(tmp_path, waits=dags)) as loaded:
        busy, deadlock, never, typo = sorted(warning.message for warning in loaded.warnings)
    assert "29 s" in busy
    assert typo.startswith("typo.g.s waits for 's', which a does not have")
    assert "a.g.s -> b.g.s -> a.g.s" in deadlock
    assert never.startswith("never.g.s waits for a date that the schedule of a never gives")

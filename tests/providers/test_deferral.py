"""Triggers, polled by one short job after another."""

import asyncio
import sys
from datetime import timedelta

import pytest
from tests import servers

import tidewheel as tw
from tidewheel.authoring.deferral import triggers

MINUTE = timedelta(minutes=1)
script = {}


class Scripted(tw.BaseTrigger):
    def __init__(self, done=0):
        self.done = done

    def serialize(self):
        return "tidewheel_test_triggers:Scripted", {"done": self.done}

    def run(self):
        return script["run"](self)

    async def cleanup(self):
        script["calls"].append("cleanup")

    async def on_kill(self):
        script["calls"].append("on_kill")


class Deferring(tw.BaseOperator):
    def __init__(self, trigger, limit=None, **kwargs):
        super().__init__(task_id="t", **kwargs)
        self.trigger, self.limit = trigger, limit

    def execute(self, context):
        script["calls"].append("execute")
        context["ti"].xcom_push("early", 1)
        self.defer(trigger=self.trigger(), method_name="resume", kwargs={"note": "kept"}, timeout=self.limit)

    def resume(self, context, event, note):
        return [str(event), note]


@pytest.fixture
def deferred(bench, monkeypatch):
    monkeypatch.setitem(sys.modules, "tidewheel_test_triggers", type("module", (), {"Scripted": Scripted}))

    def run(generator, trigger=Scripted, **options):
        script.update(run=generator, calls=[])
        return bench.alone(lambda: Deferring(trigger, **options))

    return run


async def forever(self):
    while True:
        await asyncio.sleep(60)
    yield


def test_it_starts_once_and_resumes_with_the_event(bench, deferred):
    async def run(self):
        try:
            while bench.elapsed < 7200:
                await asyncio.sleep(600)
        except asyncio.CancelledError:
            script["calls"].append("cancelled")
            raise
        yield tw.TriggerEvent("ready")

    done = deferred(run)
    assert (done.results["t"], done.xcoms("early")["t"], done.tries["t"]) == (["ready", "kept"], 1, 1)
    assert (bench.took, script["calls"]) == (7200, ["execute", "cleanup"])


async def sleeps_first(self):
    await asyncio.sleep(100)
    await asyncio.sleep(200)
    yield tw.TriggerEvent()


async def counts_rounds(self):
    for _round in range(5):
        await asyncio.sleep(60)
    yield tw.TriggerEvent()


async def serializes_its_count(self):
    while self.done < 5:
        self.done += 1
        await asyncio.sleep(60)
    yield tw.TriggerEvent()


async def swallows_everything(self):
    try:
        await asyncio.sleep(300)
        yield tw.TriggerEvent()
    except BaseException:
        yield triggers.TaskFailedEvent()


@pytest.mark.parametrize("generator", [sleeps_first, counts_rounds, serializes_its_count, swallows_everything])
def test_a_trigger_takes_as_long_as_if_it_had_run_on(bench, deferred, generator):
    assert (deferred(generator).state, bench.took) == ("success", 300)


def test_a_librarys_sleep_between_retries_is_not_suspended(bench, deferred):
    import tenacity

    async def run(self):
        async for attempt in tenacity.AsyncRetrying(wait=tenacity.wait_fixed(0.01)):
            with attempt:
                assert attempt.retry_state.attempt_number == 3
        yield tw.TriggerEvent()

    assert "Deferred" not in deferred(run).log("t")


def test_the_timeout_of_defer(bench, deferred):
    assert "TaskDeferralTimeout" in deferred(forever, limit=2.5 * MINUTE).errors["t"]
    assert bench.took == 150


def test_no_wait_is_endless(bench, deferred, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SENSORS__DEFAULT_TIMEOUT", "300")
    assert (deferred(forever).state, bench.took) == ("failed", 300)


def test_execution_timeout_lets_the_trigger_stop_its_work(bench, deferred):
    assert "execution_timeout" in deferred(forever, execution_timeout=2.5 * MINUTE).errors["t"]
    assert (bench.took, script["calls"]) == (150, ["execute", "on_kill"])


def test_a_run_that_is_ended_from_outside_lets_the_trigger_stop_its_work(bench, deferred):
    script.update(run=forever, calls=[])
    assert bench.alone(lambda: Deferring(Scripted), dagrun_timeout=2.5 * MINUTE).state == "failed"
    assert script["calls"] == ["execute", "on_kill"]


def test_a_trigger_that_raises_costs_a_try(deferred):
    async def run(self):
        raise ConnectionError("refused")
        yield

    done = deferred(run, retries=1)
    assert (done.tries["t"], done.errors["t"]) == (2, "ConnectionError: refused")


@pytest.mark.parametrize(("ends", "result"), [(False, ["2026-04-01 09:00:00+00:00", "kept"]), (True, None)])
def test_a_time_trigger_outlasts_the_default_timeout(bench, deferred, ends, result):
    done = deferred(None, lambda: triggers.TimeDeltaTrigger(timedelta(days=30), end_from_trigger=ends))
    assert (done.state, done.results["t"], bench.took) == ("success", result, 30 * 86400)


@pytest.mark.parametrize("options", [{"mode": "poke"}, {"mode": "reschedule"}, {"deferrable": True}])
@pytest.mark.parametrize(("ready_at", "state"), [(180, "success"), (9999, "skipped")])
def test_http_sensor_in_every_mode(bench, options, ready_at, state):
    from airflow.providers.http.sensors.http import HttpSensor

    with servers.web(lambda _: {} if bench.elapsed >= ready_at else (404, {})) as port:
        bench.connect("http_default", f"http://127.0.0.1:{port}")
        run = bench.alone(lambda: HttpSensor(task_id="s", endpoint="x", timeout=300, soft_fail=True, **options))
    assert (run.states["s"], bench.took) == (state, min(ready_at, 300))

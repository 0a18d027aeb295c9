import threading

import pytest

from tidewheel import prices
from tidewheel.engine.run import Run
from tidewheel.local import oneshot
from tidewheel.local.queue import SqliteQueue
from tidewheel.local.store import SqliteStore
from tidewheel.model.views import TriggerRequest
from tidewheel.prices import Usage
from tidewheel.service import cost

CHAIN = "chain(*[task(lambda: 1, task_id=f't{n}')() for n in range(COUNT)])"
SHAPES = {
    "one": CHAIN.replace("COUNT", "1"),
    "chain": CHAIN.replace("COUNT", "30"),
    "sensor": "PythonSensor(task_id='s', python_callable=lambda: False, poke_interval=60, timeout=1200)",
}


def test_a_million_lean_tasks_cost_what_the_price_list_says():
    task = prices.message() + prices.invocation(0.1, 512) + prices.write(1024) * 4 + prices.read(4096) * 2
    wanted = {"SQS": 1.20, "Lambda": 0.867, "DynamoDB": 2.75, "S3": 0, "CloudWatch": 0}
    assert (task * 1e6).by_service() == pytest.approx(wanted, abs=0.001)
    assert (task * 1e6).dollars(free_tier=True) == pytest.approx(2.75 + 0.80)


def test_sizes_are_rounded_up_to_whole_units():
    assert prices.write(1025, index_writes=2) == Usage(write_units=4)
    assert prices.read(4097, consistent=False) == Usage(read_units=1)
    assert prices.item_size({"é": "abc", "b": b"12", "n": 12300}) == 5 + 3 + 4


@pytest.mark.parametrize("shape", SHAPES)
def test_the_estimate_of_a_run_is_near_the_calls_that_it_made(shape, tmp_path, monkeypatch):
    counted = []

    def meter(kind, name, price):
        def metered(self, *arguments):
            reply = call(self, *arguments)
            counted.append(price(reply, *arguments))
            return reply

        call = getattr(kind, name)
        monkeypatch.setattr(kind, name, metered)

    def reads(items):
        # The main thread only watches.
        watching = threading.current_thread() is threading.main_thread()
        return sum((prices.read(prices.item_size(item)) for item in items if not watching), Usage())

    def written(reply, key, _, change):
        size = prices.item_size({**reply.item, "pk": key.partition, "sk": key.sort})
        ours = key.partition not in ("catalog", "heartbeat") and not key.sort.startswith("!")
        return prices.write(size, "due" in change) * ours

    meter(SqliteStore, "write", written)
    meter(SqliteStore, "get", lambda item, _: reads([item]))
    meter(SqliteStore, "get_many", lambda items, _: reads(items))
    meter(SqliteQueue, "send", lambda _, envelopes: prices.message() * len(envelopes))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "d.py").write_text(f"from tidewheel import *\nwith DAG('d'): {SHAPES[shape]}")
    with oneshot.load(tmp_path / "d.py", skip_waits=True) as bench:
        run = Run.load(bench.service.world, "d", bench.run(TriggerRequest("d")).run_id)
        actual, estimated = sum(counted, Usage()), cost.of_run(run, cost.Shape())
    bill = estimated.by_service()
    assert bill["DynamoDB"] + bill["SQS"] == pytest.approx(actual.dollars(), rel=0.3)


def test_cost_follows_the_schedule_and_leaves_out_what_is_paused(cli, serve):
    dag = "with DAG('dear', schedule='@hourly', start_date=datetime.now() + timedelta(hours=1), catchup=False):"
    serve("dear", f"{dag} EmptyOperator(task_id='t')")
    before = cli.json("cost")
    (dear,) = [each for each in before["dags"] if each["dag_id"] == "dear"]
    assert 700 < dear["runs"] <= 730 and dear["basis"] == "assumed"
    assert before["total"] == pytest.approx(before["idle"] + sum(each["dollars"] for each in before["dags"]))
    cli("dags", "pause", "dear")
    assert cli.json("cost")["total"] == pytest.approx(before["total"] - dear["dollars"], abs=0.001)

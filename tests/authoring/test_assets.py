"""Assets: their history, their state and their partitions."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow import sdk
from airflow.sdk import DAG, Asset, task

from tidewheel.authoring import scheduling
from tidewheel.authoring.graphs import build_graph

SALES, COSTS = Asset("sales", "s3://lake/sales"), Asset("s3://lake/costs")


def update(tidewheel, asset, *keys, **conf):
    with DAG("producer") as dag:

        @task(outlets=[asset])
        def write(outlet_events):
            outlet_events[asset].extra = conf
            outlet_events[asset].add_partitions(keys)

        write()
    assert tidewheel.run(dag, conf=conf).state == "success"


def consumer(tidewheel, mapper, assets=SALES):
    with DAG("consumer", schedule=sdk.PartitionedAssetTimetable(assets=assets, default_partition_mapper=mapper)) as dag:

        @task
        def read(partition_key, partition_date, triggering_asset_events):
            keys = [event.partition_key for event in triggering_asset_events[SALES]]
            return {"key": partition_key, "date": partition_date and partition_date.isoformat(), "from": sorted(keys)}

        read()
    tidewheel.add(dag)
    return lambda field="key": sorted(run.results["read"][field] for run in tidewheel.runs("consumer"))


MOMENT = "2024-05-15T13:45:00"


@pytest.mark.parametrize(
    ("mapper", "key", "expected"),
    [
        (None, "us", ["us"]),
        (sdk.StartOfHourMapper(), MOMENT, ["2024-05-15T13"]),
        (sdk.StartOfWeekMapper(), MOMENT, ["2024-05-13 (W20)"]),
        (sdk.StartOfQuarterMapper(), MOMENT, ["2024-Q2"]),
        (sdk.ProductMapper(sdk.IdentityMapper(), sdk.StartOfDayMapper()), f"us|{MOMENT}", ["us|2024-05-15"]),
        (sdk.ChainMapper(sdk.StartOfDayMapper(), sdk.StartOfYearMapper(input_format="%Y-%m-%d")), MOMENT, ["2024"]),
        (
            sdk.FanOutMapper(upstream_mapper=sdk.StartOfWeekMapper(), window=sdk.WeekWindow()),
            MOMENT,
            [f"2024-05-{day}" for day in range(13, 20)],
        ),
        (
            sdk.FanOutMapper(
                upstream_mapper=sdk.StartOfQuarterMapper(), window=sdk.QuarterWindow(direction="backward")
            ),
            MOMENT,
            ["2024-02", "2024-03", "2024-04"],
        ),
    ],
)
def test_an_update_starts_a_run_for_each_key_that_it_maps_to(tidewheel, mapper, key, expected):
    runs = consumer(tidewheel, mapper)
    update(tidewheel, SALES, key)
    assert runs() == expected


def test_each_partition_waits_for_its_own_updates_of_every_asset(tidewheel):
    runs = consumer(tidewheel, None, SALES & COSTS)
    update(tidewheel, SALES, "us", "eu")
    update(tidewheel, COSTS, "apac")
    update(tidewheel, COSTS)
    assert runs() == []
    update(tidewheel, COSTS, partition_key="eu")
    assert runs() == ["eu"]


@pytest.mark.parametrize(("zone", "hours"), [("UTC", range(24)), ("America/New_York", [0, 1, *range(3, 24)])])
def test_a_rollup_waits_for_its_whole_window(tidewheel, zone, hours):
    runs = consumer(
        tidewheel, sdk.RollupMapper(upstream_mapper=sdk.StartOfDayMapper(timezone=zone), window=sdk.DayWindow())
    )
    keys = [f"2024-03-10T{hour:02}:00:00" for hour in hours]
    update(tidewheel, SALES, *keys[1:], "2024-03-11T00:00:00")
    assert runs() == []
    update(tidewheel, SALES, keys[0])
    assert (runs(), runs("from")) == (["2024-03-10"], [keys])
    assert runs("date") == ["2024-03-10T00:00:00+00:00" if zone == "UTC" else "2024-03-10T05:00:00+00:00"]


@pytest.mark.parametrize("count", [2, -1])
def test_a_rollup_may_start_early(tidewheel, count):
    window, policy = sdk.SegmentWindow(["us", "eu", "apac"]), sdk.MinimumCount(count)
    runs = consumer(
        tidewheel, sdk.RollupMapper(upstream_mapper=sdk.FixedKeyMapper("all"), window=window, wait_policy=policy)
    )
    update(tidewheel, SALES, "us", "mars")
    assert runs() == []
    update(tidewheel, SALES, "eu")
    assert runs() == ["all"]


def test_a_key_that_does_not_fit_raises_an_alert(tidewheel):
    runs = consumer(tidewheel, sdk.AllowedKeyMapper(["us"]))
    update(tidewheel, SALES, "mars")
    [alert] = tidewheel.alerts
    assert (runs(), alert.kind, "'mars'" in alert.text) == ([], "partition", True)


def test_a_cron_names_the_partition_of_each_run():
    table = sdk.CronPartitionTimetable("0 0 * * *", timezone="Asia/Tokyo", run_offset=-1, key_format="%Y-%m-%d")
    dag = DAG("daily", schedule=table)
    build_graph(dag, "daily.py")
    fired = datetime(2024, 1, 9, 15, tzinfo=UTC)
    assert scheduling.scheduled_partition(dag, fired) == ("2024-01-09", fired - timedelta(days=1))


def test_a_custom_mapper_is_refused():
    dag = DAG("d", schedule=sdk.PartitionedAssetTimetable(assets=SALES, default_partition_mapper=SimpleNamespace()))
    with pytest.raises(ValueError, match="custom partition mapper"):
        build_graph(dag, "d.py")


def test_a_task_reads_past_updates_and_keeps_state_with_an_asset(tidewheel):
    with DAG("reader", schedule=[SALES]) as dag:

        @task(inlets=[SALES])
        def read(inlet_events, asset_state_store):
            asset_state_store[SALES].set("seen", asset_state_store.get("seen", 0) + 1)
            [latest] = inlet_events["sales"].ascending(False).limit(1)
            return [
                [event.extra["n"] for event in inlet_events[SALES]],
                latest.extra["n"],
                asset_state_store.get("seen"),
            ]

        read()
    tidewheel.add(dag)
    update(tidewheel, SALES, n=1)
    update(tidewheel, SALES, n=2)
    assert [run.results["read"] for run in tidewheel.runs("reader")] == [[[1], 1, 1], [[1, 2], 2, 2]]

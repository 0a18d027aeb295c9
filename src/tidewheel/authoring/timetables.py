"""Airflow's built-in timetables. Each only holds its arguments; `scheduling` reads them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from tidewheel.authoring.partitions import KEY_FORMAT


class Timetable:
    """Subclasses can be imported and defined, but a DAG that uses one is refused."""


class DataInterval(NamedTuple):
    start: datetime
    end: datetime


class DagRunInfo(NamedTuple):
    run_after: datetime
    data_interval: DataInterval


class TimeRestriction(NamedTuple):
    earliest: datetime | None
    latest: datetime | None
    catchup: bool


class NullTimetable(Timetable): ...


class OnceTimetable(Timetable): ...


class ContinuousTimetable(Timetable): ...


class CronDataIntervalTimetable(Timetable):
    def __init__(self, cron: str, timezone: Any) -> None:
        self.crons = (cron,)
        self.timezone = timezone


class MultipleCronTriggerTimetable(Timetable):
    def __init__(self, *crons: str, timezone: Any, interval: Any = timedelta(), run_immediately: Any = False) -> None:
        self.crons = crons
        self.timezone = timezone
        self.interval = interval
        self.run_immediately = run_immediately


class CronTriggerTimetable(MultipleCronTriggerTimetable):
    def __init__(self, cron: str, *, timezone: Any, interval: Any = timedelta(), run_immediately: Any = False) -> None:
        super().__init__(cron, timezone=timezone, interval=interval, run_immediately=run_immediately)


class DeltaDataIntervalTimetable(Timetable):
    def __init__(self, delta: Any) -> None:
        self.delta = delta


class DeltaTriggerTimetable(Timetable):
    def __init__(self, delta: Any, *, interval: Any = timedelta()) -> None:
        self.delta = delta
        self.interval = interval


class EventsTimetable(Timetable):
    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = list(event_dates)
        self.restrict_to_events = restrict_to_events
        self.description = description


class AssetOrTimeSchedule(Timetable):
    def __init__(self, *, timetable: Any, assets: Any = None, datasets: Any = None) -> None:
        self.timetable = timetable
        self.assets = datasets if assets is None else assets


class PartitionedAssetTimetable(Timetable):
    def __init__(self, *, assets: Any, partition_mapper_config: Any = None, default_partition_mapper: Any = None):
        self.assets = assets
        self.partition_mapper_config = partition_mapper_config or {}
        self.default_partition_mapper = default_partition_mapper


class PartitionedAtRuntime(NullTimetable):
    """The tasks name the partitions that they update."""


class CronPartitionTimetable(CronTriggerTimetable):
    """A run's partition is its own firing, or the one `run_offset` firings on."""

    def __init__(self, cron: str, *, run_offset: int | None = None, key_format: str = KEY_FORMAT, **options: Any):
        super().__init__(cron, **options)
        self.run_offset = run_offset or 0
        self.key_format = key_format

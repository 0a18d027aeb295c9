"""Reading a DAG's `schedule=` into plain data."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from tidewheel.authoring import dates, partitions, scope
from tidewheel.authoring import timetables as built_in
from tidewheel.authoring.arguments import switch
from tidewheel.authoring.assets import Asset, AssetAll, BaseAsset
from tidewheel.authoring.dag import DAG
from tidewheel.authoring.exceptions import AirflowTimetableInvalid
from tidewheel.authoring.listeners import OnEvent
from tidewheel.authoring.settings import conf
from tidewheel.model.events import AssetCondition, Listener
from tidewheel.model.partitions import Mapper, Partition
from tidewheel.schedule import cron, slots, zones
from tidewheel.schedule.spec import Cron, Dates, Every, Once, Period, Schedule, Timetable

_RELATIVE_FIELDS = ("year", "month", "day", "weekday", "hour", "minute", "second", "microsecond")


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, built_in.AssetOrTimeSchedule):
        _check_built_in(value)
        yield from _parts([value.timetable, value.assets])
    elif isinstance(value, built_in.PartitionedAssetTimetable):
        _check_built_in(value)
        yield from _parts(value.assets)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in sorted(value, key=repr) if isinstance(value, set | frozenset) else value:
            yield from _parts(item)
    elif value is not None and type(value) not in (built_in.NullTimetable, built_in.PartitionedAtRuntime):
        yield value


def awaited_assets(dag: DAG) -> list[Asset]:
    return [asset for part in _parts(dag.timetable) if isinstance(part, BaseAsset) for asset in part.members()]


def asset_condition(dag: DAG) -> AssetCondition | None:
    assets = [part for part in _parts(dag.timetable) if isinstance(part, BaseAsset)]
    if not assets:
        return None
    condition = AssetAll(*assets).condition()
    return condition.of[0] if len(condition.of) == 1 and not isinstance(condition.of[0], str) else condition


def mappers(dag: DAG) -> tuple[tuple[str, Mapper], ...]:
    table = dag.timetable
    if not isinstance(table, built_in.PartitionedAssetTimetable):
        return ()
    usual = table.default_partition_mapper or partitions.IdentityMapper()
    assets = dict.fromkeys(awaited_assets(dag))
    return tuple((asset.uri, partitions.checked(table.partition_mapper_config.get(asset, usual))) for asset in assets)


def scheduled_partition(dag: DAG, fired: datetime) -> Partition | None:
    table = dag.timetable
    if not isinstance(table, built_in.CronPartitionTimetable):
        return None
    for _ in range(abs(table.run_offset)):
        fired = slots.neighbours(dag.clock, fired)[table.run_offset > 0] or fired
    return Partition(fired.astimezone(zones.zone(dag.clock.timezone)).strftime(table.key_format), fired)


def listeners(dag: DAG) -> tuple[Listener, ...]:
    found = [part.listener() for part in _parts(dag.timetable) if isinstance(part, OnEvent)]
    return tuple(dict.fromkeys([*found, *(Listener("asset", asset.uri) for asset in awaited_assets(dag))]))


def schedule(dag: DAG) -> Schedule:
    clocks = [part for part in _parts(dag.timetable) if not isinstance(part, BaseAsset | OnEvent)]
    if len(clocks) > 1 and not all(isinstance(part, str) for part in clocks):
        raise AirflowTimetableInvalid("The schedule lists more than one timetable. Keep one, or list cron strings.")
    timetable = _timetable(dag, clocks) if clocks else None
    zone = getattr(clocks[0], "timezone", dag.zone) if clocks else dag.zone

    # Without dates of its own, a DAG runs from its earliest task's start until its last task's end.
    starts = [dates.aware("start_date", task.start_date, dag.zone) for task in dag.tasks]
    ends = [dates.aware("end_date", task.end_date, dag.zone) for task in dag.tasks]
    start = dates.aware("start_date", dag.start_date, dag.zone) or min(filter(None, starts), default=None)
    start = start or dates.aware("start_date", dag.default_args.get("start_date"), dag.zone)
    end = dates.aware("end_date", dag.end_date, dag.zone)
    if end is None and all(ends):
        end = max(filter(None, ends), default=None)
    if timetable and start is None and dag.catchup and not isinstance(timetable, Dates):
        if dag.airflow_version == 3 or dag.schedule is dag.timetable:
            raise AirflowTimetableInvalid("Catching up needs a start_date. Add one, or set catchup=False.")
        # Airflow 2's daily default, which never fires without a start.
        timetable = None
    if timetable and start and end and end < start:
        scope.warn("end_date is before start_date, so the schedule never fires. Correct one of them.", dag.line)
    if timetable and "catchup" in dag.default_args and dag.default_args["catchup"] != dag.catchup:
        scope.warn("catchup in default_args has no effect, here or on Airflow. Pass it to the DAG.", dag.line)
    return Schedule(
        timetable,
        zones.zone_name(zones.zone(zone) if isinstance(zone, str) else zone),
        start and dates.plain_utc(start),
        end and dates.plain_utc(end),
        switch("catchup", dag.catchup, dag.line),
    )


def _timetable(dag: DAG, clocks: list[Any]) -> Timetable:
    value, old = clocks[0], dag.airflow_version == 2
    _check_built_in(value)
    match value:
        case str() if value.strip().lower() == "@continuous":
            raise AirflowTimetableInvalid("@continuous would keep a Lambda busy for ever. Use a cron, or an event.")
        case str() if len(clocks) == 1 and value.strip().lower() == "@once":
            return Once()
        case str():
            return Cron(_crons(dag, clocks), conf.getboolean("scheduler", "create_cron_data_intervals", old))
        case built_in.ContinuousTimetable():
            return _timetable(dag, ["@continuous"])
        case built_in.OnceTimetable():
            return Once()
        case built_in.CronDataIntervalTimetable():
            return Cron(_crons(dag, value.crons), intervals=True)
        case built_in.MultipleCronTriggerTimetable():
            if value.run_immediately is not False:
                scope.warn("run_immediately has no effect: catchup alone decides the first run. Remove it.", dag.line)
            return Cron(_crons(dag, value.crons), intervals=False, lookback=_period(value.interval))
        case built_in.DeltaDataIntervalTimetable():
            return Every(_step(value.delta), intervals=True)
        case built_in.DeltaTriggerTimetable():
            return Every(_step(value.delta), intervals=False, lookback=_period(value.interval))
        case built_in.EventsTimetable():
            moments = filter(None, (dates.aware("An event date", each, dag.zone) for each in value.event_dates))
            return Dates(tuple(sorted(set(map(dates.plain_utc, moments)))), value.restrict_to_events)
    return Every(_step(value), conf.getboolean("scheduler", "create_delta_data_intervals", old))


def _check_built_in(value: object) -> None:
    if isinstance(value, built_in.Timetable) and type(value).__module__ != built_in.__name__:
        raise AirflowTimetableInvalid(
            f"{type(value).__name__} is a custom timetable, and the scheduler runs no user code. "
            "Use a cron, MultipleCronTriggerTimetable or EventsTimetable."
        )


def _crons(dag: DAG, expressions: Any) -> tuple[str, ...]:
    if not expressions or not all(isinstance(expression, str) for expression in expressions):
        raise AirflowTimetableInvalid("The timetable needs cron expressions, as text. Pass one, such as '0 6 * * *'.")
    seconds = conf.get("tidewheel", "cron_seconds", None)
    normal = tuple(cron.normalize(expression, seconds) for expression in expressions)
    for expression in normal:
        for caution in cron.cautions(expression, seconds):
            scope.warn(caution, dag.line)
    return normal


def _period(delta: Any) -> Period:
    if isinstance(delta, timedelta) and not getattr(delta, "years", 0) and not getattr(delta, "months", 0):
        return Period(delta.total_seconds())
    if not hasattr(delta, "months"):
        raise AirflowTimetableInvalid(
            f"{delta!r:.60} is not a schedule. Use None, a cron string, a timedelta, a timetable, assets or an event."
        )
    # pendulum counts a Duration's year as 365 days and its month as 30.
    months, days = delta.years * 12 + delta.months, delta.years * 365 + delta.months * 30
    if isinstance(delta, timedelta):
        return Period(delta.total_seconds() - days * 86400, months)
    if fixed := [name for name in _RELATIVE_FIELDS if getattr(delta, name) is not None]:
        raise AirflowTimetableInvalid(f"A relativedelta that sets {fixed[0]}= is not a period. Use a cron instead.")
    rest = timedelta(delta.days, delta.seconds, delta.microseconds, minutes=delta.minutes, hours=delta.hours)
    return Period(rest.total_seconds(), months)


def _step(delta: Any) -> Period:
    period = _period(delta)
    if period.months < 0 or period.seconds < (0 if period.months else 1):
        raise AirflowTimetableInvalid(f"The schedule {delta!r} is shorter than a second. Lengthen it.")
    return period

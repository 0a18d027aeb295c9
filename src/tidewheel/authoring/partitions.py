"""Airflow 3's partition mappers and windows. Each makes the plain data that the engine works from."""

from collections.abc import Iterable
from enum import StrEnum
from functools import partial
from typing import Any

from tidewheel.authoring.exceptions import DefinitionError
from tidewheel.authoring.settings import conf
from tidewheel.model import partitions as plain
from tidewheel.model.partitions import Mapper, Unit
from tidewheel.schedule import zones

KEY_FORMAT = "%Y-%m-%dT%H:%M:%S"
_FORMATS: dict[Unit, str] = {
    "hour": "%Y-%m-%dT%H",
    "day": "%Y-%m-%d",
    "week": "%Y-%m-%d (W%V)",
    "month": "%Y-%m",
    "quarter": "%Y-Q{quarter}",
    "year": "%Y",
}
_MEMBERS: dict[Unit, Unit] = {"day": "hour", "week": "day", "month": "day", "quarter": "month", "year": "month"}


class PartitionMapper:
    """Subclasses can be defined, but a DAG that uses one is refused."""


class Window:
    class Direction(StrEnum):
        BACKWARD = "backward"
        FORWARD = "forward"


def checked(mapper: object) -> Mapper:
    if not isinstance(mapper, Mapper):
        raise DefinitionError(
            f"{type(mapper).__name__} is a custom partition mapper, and the scheduler runs no user code. "
            "Combine the built-in ones with ChainMapper or ProductMapper."
        )
    return mapper


def _most(max_downstream_keys: int | None = None) -> int:
    return int(max_downstream_keys or conf.getint("scheduler", "partition_mapper_max_downstream_keys", 1000))


def IdentityMapper(**limit: int) -> Mapper:
    return plain.Same(most=_most(**limit))


def AllowedKeyMapper(allowed_keys: Iterable[str], **limit: int) -> Mapper:
    return plain.Same(tuple(allowed_keys), most=_most(**limit))


def FixedKeyMapper(downstream_key: str, **limit: int) -> Mapper:
    return plain.Fixed(downstream_key, most=_most(**limit))


def ProductMapper(*mappers: Mapper, delimiter: str = "|", **limit: int) -> Mapper:
    return plain.Product(tuple(map(checked, mappers)), delimiter, most=_most(**limit))


def ChainMapper(*mappers: Mapper, **limit: int) -> Mapper:
    return plain.Chain(tuple(map(checked, mappers)), most=_most(**limit))


def _start_of(
    unit: Unit, *, timezone: Any = "UTC", input_format: str = KEY_FORMAT, output_format: str = "", **limit: int
) -> plain.StartOf:
    zone = zones.zone_name(zones.zone(timezone) if isinstance(timezone, str) else timezone)
    return plain.StartOf(unit, zone, input_format, output_format or _FORMATS[unit], most=_most(**limit))


def _window(unit: Unit, *, direction: str = "forward") -> plain.Window:
    return plain.Window(unit, Window.Direction(direction) is Window.Direction.BACKWARD)


StartOfHourMapper, StartOfDayMapper, StartOfWeekMapper, StartOfMonthMapper, StartOfQuarterMapper, StartOfYearMapper = (
    partial(_start_of, unit) for unit in _FORMATS
)
HourWindow, DayWindow, WeekWindow, MonthWindow, QuarterWindow, YearWindow = (
    partial(_window, unit) for unit in _FORMATS
)


def SegmentWindow(segments: Iterable[str]) -> plain.Window:
    return plain.Window(segments=tuple(sorted(set(segments))))


def WaitForAll() -> int:
    return 0


def MinimumCount(n: int) -> int:
    if not n:
        raise DefinitionError("MinimumCount(0) would wait for nothing. Pass how many keys to wait for.")
    return n


def _paired(mapper: Mapper, window: object) -> plain.Window:
    if not isinstance(window, plain.Window):
        raise DefinitionError(f"{type(window).__name__} is a custom window. Use a built-in one, such as SegmentWindow.")
    if isinstance(checked(mapper), plain.StartOf) != bool(window.unit):
        raise DefinitionError(
            "A window of time goes with a StartOf mapper, and SegmentWindow with the rest. Pair them so."
        )
    return window


def RollupMapper(*, upstream_mapper: Mapper, window: object, wait_policy: object = None, **limit: int) -> Mapper:
    if not isinstance(wait_policy, int | None):
        raise DefinitionError("A custom wait policy is not supported. Use WaitForAll or MinimumCount.")
    return plain.Rollup(upstream_mapper, _paired(upstream_mapper, window), wait_policy or 0, most=_most(**limit))


def FanOutMapper(
    *, upstream_mapper: Mapper, window: object, downstream_mapper: Mapper | None = None, **limit: int
) -> Mapper:
    span = _paired(upstream_mapper, window)
    if not span.unit:
        return plain.FanOut(upstream_mapper, span, most=_most(**limit))
    writer = downstream_mapper or (_start_of(_MEMBERS[span.unit]) if span.unit in _MEMBERS else None)
    if not isinstance(writer, plain.StartOf):
        raise DefinitionError("This window needs a downstream_mapper to write its keys. Pass a StartOf mapper.")
    return plain.FanOut(upstream_mapper, span, writer, most=_most(**limit))

"""Dates as DAG files handle them. A naive one is in `[core] default_timezone`, never in the machine's zone."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import DefinitionError
from tidewheel.authoring.settings import conf
from tidewheel.schedule import zones

if TYPE_CHECKING:
    import pendulum

utc = UTC


def default_zone() -> tzinfo:
    name = conf.get("core", "default_timezone")
    return UTC if name.lower() in ("utc", "system") else zones.zone(name)


def aware(name: str, value: object, zone: tzinfo | None = None) -> datetime | None:
    """Read a date argument, keeping its zone."""
    if value is None:
        return None
    if isinstance(value, str):
        with suppress(ValueError):
            value = parse(value, zone)
    if not isinstance(value, datetime):
        raise DefinitionError(f"{name} is {value!r}, which is not a datetime. Pass one, such as datetime(2024, 1, 1).")
    return value if value.tzinfo else make_aware(value, zone)


def utc_instant(name: str, value: datetime | str) -> datetime:
    moment = aware(name, value)
    assert moment
    return plain_utc(moment)


def plain_utc(value: datetime) -> datetime:
    """The same instant as the standard library's own class, which is all that msgspec encodes."""
    return datetime.combine(value.date(), value.time().replace(fold=value.fold), value.tzinfo).astimezone(UTC)


def rich(value: datetime | None) -> pendulum.DateTime | None:
    """The pendulum value that templates and callables expect."""
    if value is None:
        return None
    import pendulum

    return pendulum.instance(value.astimezone(UTC), tz=pendulum.UTC)


def pendulum_zone(zone: tzinfo) -> Any:
    import pendulum

    return pendulum.instance(datetime.now(zone)).timezone


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> datetime:
    today = datetime.now(default_zone()).replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
    date = today - timedelta(days=n)
    if scope.recording:
        scope.recording.clock_dates.add(date)
    return date


def utcnow() -> datetime:
    return datetime.now(UTC)


def utc_epoch() -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC)


def zoned_datetime(*args: Any, **kwargs: Any) -> datetime:
    kwargs.setdefault("tzinfo", default_zone())
    return datetime(*args, **kwargs)


def is_localized(value: datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: datetime) -> bool:
    return value.utcoffset() is None


def make_aware(value: datetime, timezone: tzinfo | None = None) -> datetime:
    if is_localized(value):
        raise ValueError(f"make_aware expects a naive datetime, and got {value}.")
    return value.replace(tzinfo=timezone or default_zone(), fold=1)


def make_naive(value: datetime, timezone: tzinfo | None = None) -> datetime:
    if is_naive(value):
        raise ValueError(f"make_naive expects a datetime with a zone, and got {value}.")
    local = value.astimezone(timezone or default_zone())
    return datetime.combine(local.date(), local.time())


def convert_to_utc(value: datetime | None) -> pendulum.DateTime | None:
    return rich(aware("The value", value))


def coerce_datetime(value: datetime | None, tz: tzinfo | None = None) -> pendulum.DateTime | None:
    import pendulum

    found = aware("The value", value, tz)
    return pendulum.instance(found) if found else None


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> Any:
    import pendulum

    return pendulum.parse(string, tz=timezone or pendulum_zone(default_zone()), strict=strict)


def parse_timezone(name: str | int) -> Any:
    import pendulum

    return pendulum.timezone(name)


def from_timestamp(timestamp: float, tz: Any = "UTC") -> pendulum.DateTime:
    import pendulum

    return pendulum.from_timestamp(timestamp, tz)

"""Asset partitions: which runs of a DAG an update's key belongs to, and when such a run has what it needs."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from tidewheel.schedule import zones

Unit = Literal["hour", "day", "week", "month", "quarter", "year"]
_SPANS: dict[Unit, tuple[dict[str, Any], ...]] = {
    "hour": ({"hours": 1}, {"minutes": 1}),
    "day": ({"days": 1}, {"hours": 1}),
    "week": ({"weeks": 1}, {"days": 1}),
    "month": ({"months": 1}, {"days": 1}),
    "quarter": ({"months": 3}, {"months": 1}),
    "year": ({"years": 1}, {"months": 1}),
}
"""How long each window is, and how far apart its members are."""


class Partition(NamedTuple):
    key: str
    date: datetime | None = None


class Window(Struct, frozen=True, omit_defaults=True):
    """The steps of one unit of time, or a fixed set of keys."""

    unit: Unit | None = None
    backward: bool = False
    segments: tuple[str, ...] = ()

    def moments(self, anchor: datetime | None) -> list[datetime]:
        """By the wall clock, less any that it skips. Going backward, the anchor is the last."""
        from dateutil.relativedelta import relativedelta

        assert self.unit and anchor
        span, step = (relativedelta(**length) for length in _SPANS[self.unit])
        moment, end = (anchor - span + step, anchor + step) if self.backward else (anchor, anchor + span)
        found = []
        while moment < end:
            if moment.astimezone(UTC).astimezone(anchor.tzinfo) == moment:
                found.append(moment)
            moment += step
        return found


class _Mapper(Struct, frozen=True, omit_defaults=True, tag=True, kw_only=True):
    most: int = 1000
    """How many runs one update may reach."""

    def targets(self, source: Partition) -> list[Partition]:
        """Raises ValueError for a key that does not fit."""
        raise NotImplementedError

    def is_complete(self, arrived: Collection[str]) -> bool:
        """Whether these keys of one asset, which share a target, are enough for its run."""
        return bool(arrived)


class Same(_Mapper, frozen=True):
    allowed: tuple[str, ...] | None = None

    def targets(self, source: Partition) -> list[Partition]:
        if self.allowed is not None and source.key not in self.allowed:
            raise ValueError(f"it is not one of {', '.join(self.allowed)}")
        return [source]


class Fixed(_Mapper, frozen=True):
    key: str

    def targets(self, source: Partition) -> list[Partition]:
        return [Partition(self.key)]


class StartOf(_Mapper, frozen=True):
    unit: Unit
    zone: str
    reads: str
    writes: str

    def targets(self, source: Partition) -> list[Partition]:
        moment, zone = datetime.strptime(source.key, self.reads), zones.zone(self.zone)
        hour = (moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)).replace(
            minute=0, second=0, microsecond=0
        )
        day = hour.replace(hour=0)
        starts = {
            "hour": hour,
            "day": day,
            "week": day - timedelta(days=day.weekday()),
            "month": day.replace(day=1),
            "quarter": day.replace(day=1, month=day.month - (day.month - 1) % 3),
            "year": day.replace(day=1, month=1),
        }
        return [self.written(starts[self.unit])]

    def written(self, moment: datetime) -> Partition:
        return Partition(moment.strftime(self.writes).replace("{quarter}", str((moment.month + 2) // 3)), moment)


class Product(_Mapper, frozen=True):
    of: tuple["Mapper", ...]
    delimiter: str

    def targets(self, source: Partition) -> list[Partition]:
        if len(parts := source.key.split(self.delimiter)) != len(self.of):
            raise ValueError(f"it does not have {len(self.of)} parts between {self.delimiter!r}")
        found = []
        for row in product(*(mapper.targets(Partition(part)) for mapper, part in zip(self.of, parts, strict=True))):
            dates = [each.date for each in row if each.date]
            found.append(
                Partition(self.delimiter.join(each.key for each in row), dates[0] if len(dates) == 1 else None)
            )
        return found


class Chain(_Mapper, frozen=True):
    of: tuple["Mapper", ...]

    def targets(self, source: Partition) -> list[Partition]:
        found = [source]
        for mapper in self.of:
            found = [target for each in found for target in mapper.targets(each)]
        return found


class Rollup(_Mapper, frozen=True):
    inner: "Mapper"
    window: Window
    least: int = 0
    """How many of the window's keys must arrive. Zero is all, and below zero is all but so many."""

    def targets(self, source: Partition) -> list[Partition]:
        return self.inner.targets(source)

    def is_complete(self, arrived: Collection[str]) -> bool:
        expected = set(self.window.segments)
        if isinstance(self.inner, StartOf) and arrived:
            [target] = self.inner.targets(Partition(min(arrived)))
            expected = {moment.strftime(self.inner.reads) for moment in self.window.moments(target.date)}
        return len(expected.intersection(arrived)) >= max(self.least + len(expected) * (self.least <= 0), 1)


class FanOut(_Mapper, frozen=True):
    inner: "Mapper"
    window: Window
    writer: StartOf | None = None

    def targets(self, source: Partition) -> list[Partition]:
        coarse = self.inner.targets(source)
        if self.writer is None:
            return [Partition(key) for key in self.window.segments]
        return [self.writer.written(moment) for each in coarse for moment in self.window.moments(each.date)]


Mapper = Same | Fixed | StartOf | Product | Chain | Rollup | FanOut

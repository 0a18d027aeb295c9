"""Instants as whole microseconds since 1970, where arithmetic is exact and no zone or datetime subclass interferes."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def instant(moment: datetime) -> int:
    """The instant of an aware datetime."""
    # Unbound, because pendulum overrides subtraction with a slower one that rounds.
    return datetime.__sub__(moment, EPOCH) // _MICROSECOND


def moment(instant: int) -> datetime:
    """An instant as a datetime in UTC."""
    return EPOCH + instant * _MICROSECOND


# Answers for "there is none earlier" and "there is none later", which sort as one would wish. They stand a little
# inside the range of datetime, so that everything between them has a wall time in every zone.
BEGINNING = instant(datetime(1, 1, 8, tzinfo=UTC))
NEVER = instant(datetime(9999, 12, 24, tzinfo=UTC))

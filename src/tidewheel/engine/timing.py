"""The engine's intervals, in milliseconds, and the conversion between its clock and dates."""

from datetime import UTC, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND

LOOKAHEAD = 2 * MINUTE
"""How far ahead the tick arms timers. It comes once a minute and can be up to a minute late."""
GRACE = LOOKAHEAD + 10 * SECOND
"""How long a hint has before repair replaces it. Being past the lookahead, a healthy run is never armed."""
PATROL = 15 * MINUTE
"""The longest that something held up by others goes without a look."""

LEASE = MINUTE
RENEW_AFTER = 20 * SECOND
STARTUP = 10 * MINUTE
"""How long a container has to take over its task."""
SKEW = 5 * SECOND
"""Clocks may differ by this much. A worker gives up this early, and repair waits this long."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def as_date(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def as_time(date: datetime) -> int:
    """Rounded up, so that a timer set for the result is never early."""
    return -((_EPOCH - date) // _MILLISECOND)


def span(seconds: float) -> int:
    return round(seconds * SECOND)

"""Time zones by name, and names for the zone objects that DAG files use."""

import re
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

from tidewheel.errors import BadInput

_OFFSET = re.compile(r"([+-])([01][0-9]|2[0-3]):?([0-5][0-9])")
_MACHINE_ZONE = "localtime"


@lru_cache(maxsize=1024)
def zone(name: str) -> tzinfo:
    """The zone with this IANA name, in any letter case, or a fixed offset such as `+05:30`."""
    if name.upper() == "UTC":
        return UTC
    if offset := _OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups()
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if name != _MACHINE_ZONE:
        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
    known = {key.lower(): key for key in sorted(available_timezones() - {_MACHINE_ZONE})}
    wanted = name.strip().lower().replace(" ", "_")
    if wanted in known:
        return ZoneInfo(known[wanted])
    raise BadInput(f"Unknown time zone {name!r}. {_suggestion(wanted, known)}")


def _suggestion(wanted: str, known: dict[str, str]) -> str:
    from difflib import get_close_matches

    spellings = {key.rpartition("/")[2]: name for key, name in known.items()} | known
    if close := get_close_matches(wanted[:64], spellings, n=1, cutoff=0.75):
        return f"Did you mean {spellings[close[0]]!r}?"
    return "Use an IANA name such as 'Europe/Berlin', or an offset such as '+05:30'."


def zone_name(tz: tzinfo) -> str:
    """The name under which `zone` finds a zone of zoneinfo, pendulum, pytz or dateutil, or a fixed offset."""
    # zoneinfo and pendulum have `key`, pytz has `zone`, and dateutil remembers only the file that it read.
    name = getattr(tz, "key", None) or getattr(tz, "zone", None) or getattr(tz, "_filename", None)
    if isinstance(name, str):
        name = name.rpartition("zoneinfo/")[2]
        if not name.endswith(_MACHINE_ZONE):
            return name if zone(name) is not UTC else "UTC"
    elif type(tz).__name__ != "tzlocal" and (offset := tz.utcoffset(None)) is not None:
        return _offset_name(offset)
    raise BadInput(
        f"The time zone {tz!r} has no name that means the same on every machine. "
        "Name one, as in ZoneInfo('Europe/Berlin') or pendulum.timezone('Europe/Berlin')."
    )


def _offset_name(offset: timedelta) -> str:
    if offset % timedelta(minutes=1):
        raise BadInput(f"The UTC offset {offset} is not a whole number of minutes. Use a named time zone.")
    return timezone(offset).tzname(None).removeprefix("UTC") or "UTC"

"""`tidewheel cron`: what an expression means and when it fires."""

from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Literal

import typer

from tidewheel.cli.common import AsJson, console, parse_time, print_json, table

_MOST_FIRINGS = 100_000


def cron(
    expression: Annotated[str, typer.Argument(metavar="EXPR", help="A cron expression in quotes, or a preset.")],
    tz: Annotated[str, typer.Option(metavar="ZONE", help="An IANA name or an offset.")] = "UTC",
    after: Annotated[
        str | None, typer.Option(metavar="T", help="Start after this time, not now. Without an offset it is in ZONE.")
    ] = None,
    count: Annotated[int, typer.Option("-n", min=1, max=_MOST_FIRINGS, help="How many firings to list.")] = 5,
    seconds: Annotated[
        Literal["first", "last"] | None,
        typer.Option(envvar="AIRFLOW__TIDEWHEEL__CRON_SECONDS", help="Where six fields have their seconds."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Explain a cron expression and list its next firings."""
    from tidewheel.schedule.cron import cautions, firings, normalize
    from tidewheel.schedule.words import describe_cron
    from tidewheel.schedule.zones import zone

    canonical, local_zone = normalize(expression, seconds), zone(tz)
    start = datetime.now(UTC) if after is None else parse_time(after, tz)
    times = list(islice(firings(canonical, tz, start), count))
    if as_json:
        print_json([time.isoformat() for time in times])
        return

    local_times = [time.astimezone(local_zone) for time in times]
    listing = table(f"Local ({tz})", "UTC", "Clock change")
    for previous, local, time in zip(local_times[:1] + local_times, local_times, times, strict=False):
        note = _clock_change(canonical, previous, local)
        listing.add_row(f"{local:%a} {local.isoformat(' ')}", f"{time:%Y-%m-%d %H:%M:%S}", note)
    console().print(describe_cron(canonical), style="bold", markup=False, highlight=False)
    for caution in cautions(canonical, seconds):
        console().print(caution, style="yellow", markup=False, highlight=False)
    console().print(listing)


def _clock_change(expression: str, previous: datetime, local: datetime) -> str:
    """What a change of the clocks did to a firing, if anything."""
    from tidewheel.schedule.cron import firings

    wall = local.replace(tzinfo=UTC)
    if next(firings(expression, "UTC", wall - timedelta(seconds=1)), None) != wall:
        yesterday = (local.astimezone(UTC) - timedelta(days=1)).astimezone(local.tzinfo)
        return f"moved from {wall - (_offset(local) - _offset(yesterday)):%H:%M}, which is skipped"
    if _offset(local.replace(fold=0)) != _offset(local.replace(fold=1)):
        return f"the {'second' if local.fold else 'first'} {local:%H:%M}"
    if jump := _offset(local) - _offset(previous):
        return f"clocks went {'forward' if jump > timedelta() else 'back'} {abs(jump) // timedelta(minutes=1)} min"
    return ""


def _offset(local: datetime) -> timedelta:
    return local.utcoffset() or timedelta()

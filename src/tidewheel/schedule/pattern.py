"""Which wall times a cron expression matches.

croniter gives each term its meaning, and is asked about one term at a time: it refuses or misreads some lists, such as
`1#1,5`, whose items it understands. The grammar is ours, so that an error can name the field and what it accepts.
"""

import re
from calendar import monthrange
from datetime import date, datetime, timedelta
from functools import lru_cache

from msgspec import Struct

from tidewheel.errors import BadInput

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split()  # noqa: SIM905
_LONGEST_EXPRESSION = 1000


class Field(Struct, frozen=True, eq=False):
    """One of the six positions in an expression."""

    name: str
    position: int
    """Where croniter expects it: seconds come last there."""
    low: int
    high: int
    extras: str = ""
    names: tuple[str, ...] = ()
    special: str = ""
    """A regular expression for the terms whose days differ from month to month."""


SECOND = Field("second", 5, 0, 59)
MINUTE = Field("minute", 0, 0, 59)
HOUR = Field("hour", 1, 0, 23)
DAY = Field("day-of-month", 2, 1, 31, ", L, LW or a form like 15W", special=r"L|LW|([1-9]|[12][0-9]|3[01])W")
MONTH = Field("month", 3, 1, 12, " or JAN-DEC", tuple(name[:3].upper() for name in MONTHS))
WEEKDAY = Field(
    "day-of-week",
    4,
    0,
    7,
    ", SUN-SAT or forms like 5L and 6#3 (up to #5)",
    tuple(name[:3].upper() for name in WEEKDAYS),
    r"[0-7]L|[0-7](-[0-7])?#[1-5]",
)
FIELDS = (SECOND, MINUTE, HOUR, DAY, MONTH, WEEKDAY)


class Choice(Struct, frozen=True, cache_hash=True):
    """What one field selects."""

    values: tuple[int, ...]
    """In order. Sunday is 0."""
    specials: tuple[str, ...]
    """Terms such as `LW` and `6#3`."""
    restricted: bool
    """False for a plain `*`. True for `*/1`, which matters when both day fields are given."""


class Pattern(Struct, frozen=True, cache_hash=True):
    """A parsed expression."""

    seconds: Choice
    minutes: Choice
    hours: Choice
    days: Choice
    months: Choice
    weekdays: Choice

    @property
    def every_hour(self) -> bool:
        return len(self.hours.values) == 24

    @property
    def either_day(self) -> bool:
        """Whether both day fields are given, so that a match in either is enough."""
        return self.days.restricted and self.weekdays.restricted

    def days_in(self, year: int, month: int) -> tuple[int, ...]:
        """The days of this month that match, in order."""
        if month not in self.months.values:
            return ()
        return _matching_days(self.days, self.weekdays, *monthrange(year, month))


def split(expression: str) -> list[str]:
    """The five or six fields of an expression or preset, in upper case."""
    if len(expression) > _LONGEST_EXPRESSION:
        raise BadInput(f"A cron expression may have {_LONGEST_EXPRESSION} characters; this has {len(expression)}.")
    text = expression.strip()
    if text.startswith("@") and text.lower() not in PRESETS:
        raise BadInput(f"{text!r} is not a cron preset. Use one of {', '.join(PRESETS)}.")
    fields = PRESETS.get(text.lower(), text).upper().split()
    if len(fields) in (5, 6):
        return fields
    problem = f"the {FIELDS[len(fields) + 1].name} field is missing" if len(fields) < 5 else "there is no year field"
    raise BadInput(
        f"The cron expression {text!r} has {len(fields)} field{'s' * (len(fields) != 1)}: {problem}. "
        "Write five (minute, hour, day of month, month, day of week), as in '30 2 * * *', or six with seconds first."
    )


@lru_cache(maxsize=16384)
def parse(expression: str) -> Pattern:
    """Read a preset, five fields, or six with seconds first. Refuses an expression that would never fire."""
    texts = ["0", *split(expression)][-6:]
    try:
        pattern = Pattern(*map(_choice, FIELDS, texts))
    except BadInput as error:
        raise BadInput(f"In the cron expression {expression.strip()!r}, {error}") from None
    # Within 28 years every month takes each shape that it can have.
    if not any(pattern.days_in(year, month) for year in range(2000, 2028) for month in pattern.months.values):
        raise BadInput(
            f"The cron expression {expression.strip()!r} never fires: the day-of-month field asks for {texts[3]}, "
            f"which does not occur in month {texts[4]}. Choose an earlier day, or L for the last day of the month."
        )
    return pattern


@lru_cache(maxsize=4096)
def _choice(field: Field, text: str) -> Choice:
    terms = [_respell(field, term) for term in text.split(",")]
    specials = {term for term in terms if field.special and re.fullmatch(field.special, term)}
    values = {value for term in terms if term not in specials for value in _values(field, term, text)}
    return Choice(tuple(sorted(values)), tuple(sorted(specials)), restricted="*" not in terms)


def _respell(field: Field, term: str) -> str:
    """Reduce the ways of writing a term to one, with numbers for names."""
    if term == "?" and field in (DAY, WEEKDAY):
        return "*"
    for number, name in enumerate(field.names, field.low):
        term = term.replace(name, f"<{number}>")
    # The brackets keep a name apart from a digit beside it: MON1 is a mistake, not 11.
    term = re.sub(r"(?<![0-9>/#])<([0-9]+)>(?![0-9<])", r"\1", term)
    term = re.sub(r"(?<![0-9])0+(?=[0-9])", "", term)
    if field is WEEKDAY:
        term = re.sub(r"^([0-7])-\1#", r"\1#", re.sub(r"^7-0(?![0-9])", "0-0", term))
        return "6" if term == "L" else re.sub(r"^L([0-7])$", r"\1L", term)
    if field is DAY:
        return re.sub(r"^W([0-9]+)$", r"\1W", re.sub(r"-L(?=/|$)", "-31", term))
    return term


def _values(field: Field, term: str, text: str) -> list[int]:
    form = re.fullmatch(r"(?:\*|([0-9]+)(?:-([0-9]+))?)(?:/([0-9]+))?", term)
    if form is None or not all(field.low <= int(end) <= field.high for end in form.groups()[:2] if end):
        if re.match(r"[RH]($|[(/])", term):
            raise BadInput(
                f"the {field.name} field is {text!r}, but random (R) and hashed (H) values are not supported: "
                f"the times must be the same at every load. Choose a number from {field.low} to {field.high}."
            )
        raise BadInput(
            f"the {field.name} field cannot be {text!r}. It takes {field.low}-{field.high}{field.extras}, "
            "with * for all, commas for lists, - for ranges and / for steps."
        )
    first, last, step = form.groups()
    if step == "0":
        raise BadInput(f"the {field.name} field {text!r} has a step of 0. Use 1 or more.")
    every = range(7) if field is WEEKDAY else range(field.low, field.high + 1)
    if term == "*":
        return list(every)
    # croniter takes a range of one value, such as 5-5, for every value. Single numbers need not import it.
    if first and (first == last or not (last or step)):
        return [int(first) % 7 if field is WEEKDAY else int(first)]

    from croniter import croniter

    fields = ["*"] * 6
    fields[field.position] = term
    expanded = croniter.expand(" ".join(fields))[0][field.position]
    return list(every) if "*" in expanded else [int(value) for value in expanded]


@lru_cache(maxsize=8192)
def _matching_days(days: Choice, weekdays: Choice, opens_on: int, length: int) -> tuple[int, ...]:
    """The matching days of any month of this length that opens on this weekday (Monday is 0)."""
    month = range(1, length + 1)
    by_date = {day for day in month if day in days.values}
    by_date.update(*(_special_days(f"0 0 {term} * *", opens_on, length) for term in days.specials))
    by_weekday = {day for day in month if (opens_on + day) % 7 in weekdays.values}
    by_weekday.update(*(_special_days(f"0 0 * * {term}", opens_on, length) for term in weekdays.specials))
    return tuple(sorted(by_date | by_weekday if days.restricted and weekdays.restricted else by_date & by_weekday))


@lru_cache(maxsize=4096)
def _special_days(expression: str, opens_on: int, length: int) -> tuple[int, ...]:
    from croniter import croniter_range

    # croniter spells 5L as L5. It lacks LW, but takes a W day beyond the end of a month for the month's last.
    expression = re.sub(r"([0-7])L", r"L\1", expression).replace("LW", "31W")
    first = _months_by_shape()[opens_on, length]
    start = datetime(first.year, first.month, 1)
    return tuple(found.day for found in croniter_range(start, start + timedelta(days=length - 1), expression))


@lru_cache(maxsize=1)
def _months_by_shape() -> dict[tuple[int, int], date]:
    return {monthrange(year, month): date(year, month, 1) for year in range(2000, 2028) for month in range(1, 13)}

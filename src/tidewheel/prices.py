"""What AWS charges: calls and sizes in, dollars out.

The rates are list prices for us-east-1 in 2026, with Lambda on ARM. None has been checked against a bill.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import ceil

from tidewheel.limits import KB, MB

GB = 1024 * MB
HOURS_A_MONTH = 730

_RATES = {
    # What is counted: the service, the price of one, and how many an account gets free each month.
    "invocations": ("Lambda", 0.20e-6, 1_000_000),
    "gb_seconds": ("Lambda", 0.0000133334, 400_000),
    "queue_requests": ("SQS", 0.40e-6, 1_000_000),
    "write_units": ("DynamoDB", 0.625e-6, 0),
    "read_units": ("DynamoDB", 0.125e-6, 0),
    "table_gb_months": ("DynamoDB", 0.25, 25),
    "object_puts": ("S3", 5.00e-6, 0),
    "object_gets": ("S3", 0.40e-6, 0),
    "bucket_gb_months": ("S3", 0.023, 0),
    "log_gb": ("CloudWatch", 0.50, 5),
    "alarm_months": ("CloudWatch", 0.10, 10),
    "metric_months": ("CloudWatch", 0.30, 10),
}


@dataclass(frozen=True)
class Usage:
    """Amounts in the units that AWS bills. Add them, and multiply by how often they happen."""

    invocations: float = 0
    gb_seconds: float = 0
    queue_requests: float = 0
    write_units: float = 0
    read_units: float = 0
    table_gb_months: float = 0
    object_puts: float = 0
    """A listing costs what a put does."""
    object_gets: float = 0
    bucket_gb_months: float = 0
    log_gb: float = 0
    alarm_months: float = 0
    metric_months: float = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, field.name) + getattr(other, field.name) for field in fields(self)))

    def __mul__(self, times: float) -> "Usage":
        return Usage(*(getattr(self, field.name) * times for field in fields(self)))

    def by_service(self, *, free_tier: bool = False) -> dict[str, float]:
        """Dollars. The free tier is an account's for a month, so ask for it only of a whole month's usage."""
        bill: dict[str, float] = {}
        for name, (service, price, free) in _RATES.items():
            bill[service] = bill.get(service, 0) + max(getattr(self, name) - free * free_tier, 0) * price
        return bill

    def dollars(self, *, free_tier: bool = False) -> float:
        return sum(self.by_service(free_tier=free_tier).values())


def item_size(item: Mapping[str, str | int | bytes]) -> int:
    """In bytes, as DynamoDB counts them. Include the key's fields."""

    def size(value: str | int | bytes) -> int:
        if isinstance(value, int):
            return ceil(len(str(abs(value)).strip("0")) / 2) + 1
        return len(value if isinstance(value, bytes) else value.encode())

    return sum(size(name) + size(value) for name, value in item.items())


def write(size: int, index_writes: int = 0) -> Usage:
    """Billed by the whole item, before or after, whichever is larger, and also when the condition fails.

    Entering or leaving an index is one index write, and moving within it is two.
    """
    return Usage(write_units=_units(size, KB) + index_writes)


def read(size: int, *, consistent: bool = True) -> Usage:
    """Of one item, or of all that one query returns."""
    return Usage(read_units=_units(size, 4 * KB) * (1 if consistent else 0.5))


def message(size: int = 0) -> Usage:
    """Sent, received and deleted, each on its own."""
    return Usage(queue_requests=3 * _units(size, 64 * KB))


def invocation(seconds: float, memory_mb: int) -> Usage:
    return Usage(invocations=1, gb_seconds=ceil(seconds * 1000) / 1000 * memory_mb / 1024)


def _units(size: int, unit: int) -> int:
    return max(ceil(size / unit), 1)

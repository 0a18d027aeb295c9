"""What a benchmark gives, and how it is shown."""

from collections.abc import Iterable
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    detail: str = ""

    def __str__(self) -> str:
        digits = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"${digits}" if self.unit == "$" else f"{digits}{'' if self.unit == 'x' else ' '}{self.unit}".strip()


def show(figures: Iterable[Figure]) -> None:
    """As a Markdown table, a row at a time, since some take minutes."""
    print("| Measure | Result | Detail |\n|---|---|---|", flush=True)
    for figure in figures:
        print(f"| {figure.name} | {figure} | {figure.detail} |", flush=True)

"""What `tidewheel doctor` finds."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None

    @classmethod
    def of_dead_letters(cls, count: int) -> "Check":
        if count:
            return cls("dead letters", "fail", f"{count:,} set aside after failing.", "See why: tidewheel dlq list")
        return cls("dead letters", "ok", "There are none.")

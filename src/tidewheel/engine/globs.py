"""Globs over keys. Keys come from outside, so matching never backtracks beyond the number of folders."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import lru_cache


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], bool]:
    """`*`, `?` and `[...]` stay within one folder, and `**` stands for any number of folders."""
    parts: list[str] = []
    for part in pattern.split("/"):
        # `**.csv` is how people often write `**/*.csv`.
        parts += ["**", part[1:]] if part.startswith("**") and part != "**" else [part]

    def matches(key: str) -> bool:
        names = key.split("/")
        reached = {0}
        for part in parts:
            if part == "**":
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], part)}
            if not reached:
                return False
        return len(names) in reached

    return matches

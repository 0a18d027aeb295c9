"""`.airflowignore`: patterns for the files in its folder and below that are not to be loaded."""

import re
from collections.abc import Callable
from pathlib import Path

Rule = Callable[[str], bool | None]
"""Whether a path, from the DAG folder and ending in `/` if it is a folder, is ignored. None has no opinion."""


def read_rules(file: Path, prefix: str, syntax: str) -> list[Rule]:
    """`prefix` is the path of the file's own folder."""
    if not file.is_file():
        return []
    lines = (re.sub(r"\s*#.*", "", line).strip() for line in file.read_text("utf-8-sig", "replace").splitlines())
    return [_regexp(line, prefix) if syntax == "regexp" else _glob(line, prefix) for line in lines if line]


def is_ignored(rules: list[Rule], path: str) -> bool:
    return next((verdict for rule in reversed(rules) if (verdict := rule(path)) is not None), False)


def _regexp(line: str, prefix: str) -> Rule:
    try:
        pattern = re.compile(line)
    except re.error:
        # Such as `*.bak`, from a folder written for Airflow 3.
        return _glob(line, prefix)
    return lambda path: True if pattern.search(path.removeprefix(prefix).rstrip("/")) else None


def _glob(line: str, prefix: str) -> Rule:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):  # As in Git, a line that is no pattern matches nothing.
        return lambda path: None
    return lambda path: spec.check_file(path.removeprefix(prefix)).include

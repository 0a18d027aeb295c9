"""A verdict for each file, from how it loaded and what its code asks for."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from packaging.requirements import InvalidRequirement, Requirement

from tidewheel.migration import findings, tasks
from tidewheel.migration.findings import NEEDS, Finding, Place
from tidewheel.migration.project import Project
from tidewheel.migration.reading import Reader
from tidewheel.migration.supplies import Supplies
from tidewheel.migration.worker import Worker
from tidewheel.model.graph import ParsedFile, Problem
from tidewheel.model.jobs import Vault
from tidewheel.runner.environments import FILES
from tidewheel.runner.forks import Inspection
from tidewheel.runner.requirements import Refused, Requirements

Verdict = Literal["runs", "needs", "cannot", "broken"]
_STOPPED_BY: dict[str, Callable[[Place, str], Finding]] = {
    r"Variable (\S+) does not exist": findings.variable,
    r"conn_id `([^`]+)` isn't defined": findings.connection,
    r"Add (apache-airflow-providers-\S+) to": lambda at, name: findings.package(at, name, "A provider is missing."),
}


class FileReport(Struct, frozen=True):
    file: str
    verdict: Verdict
    """`broken` is a file that does not load, for another reason than its findings."""
    dag_ids: tuple[str, ...]
    findings: tuple[Finding, ...]


def review(root: Path, inspection: Inspection, duplicates: Sequence[Problem], vault: Vault) -> list[FileReport]:
    project = Project(root)
    supplies = Supplies(project, Worker(_wanted(root), inspection.packages), vault)
    reader = Reader(project, supplies)
    reports = []
    for parsed in inspection.parsed.files:
        if parsed.file.endswith(".py"):
            errors = [*parsed.errors, *(each for each in duplicates if each.file == parsed.file)]
            traits = inspection.traits[parsed.file]
            of_tasks = [each for graph in parsed.graphs for each in tasks.review(graph, traits, reader, supplies)]
            reports.append(_report(parsed, errors, reader, supplies, of_tasks))
    # Helpers are loaded too, if they mention Airflow. They are reported through the files that use them.
    return [report for report in reports if report]


def _report(
    parsed: ParsedFile, errors: list[Problem], reader: Reader, supplies: Supplies, of_tasks: list[Finding]
) -> FileReport | None:
    if not parsed.graphs and not errors:
        return None
    failed_at = {Place(error.file, error.line) for error in errors}
    readings = reader.file(parsed.file)
    found = [each for reading in readings for each in reading.if_it_fails if each.place in failed_at]
    # A provider is not worth installing for an operator that cannot work.
    hopeless = {each.place for each in found}
    found += [*(each for reading in readings for each in reading.findings), *of_tasks]
    found += [each for each in _met_in_loading(errors) if each.place not in hopeless]
    for error in errors:
        # A library may count on a package that comes with Airflow.
        at, absent = Place(error.file, error.line), re.search(r"no module '([\w.]+)'\. Add its package", error.message)
        if absent and all(each.place != at for each in found):
            found += supplies.module(at, absent[1])
    explained = failed_at <= {each.place for each in found}
    distinct: dict[tuple[str, str], Finding] = {}
    for each in sorted(found, key=lambda each: each.place not in failed_at):
        distinct.setdefault((each.kind, each.name), each)
    kinds = {kind for kind, _ in distinct}
    verdict: Verdict = "broken" if not explained else "cannot" if kinds - {*NEEDS} else "needs" if kinds else "runs"
    ordered = sorted(distinct.values(), key=lambda each: (each.file != parsed.file, each.file, each.line or 0))
    return FileReport(parsed.file, verdict, tuple(graph.profile.dag_id for graph in parsed.graphs), tuple(ordered))


def _met_in_loading(errors: list[Problem]) -> Iterator[Finding]:
    """A name that the code computes, or that a library imports, shows only when it is asked for."""
    for error in errors:
        for pattern, describe in _STOPPED_BY.items():
            if found := re.search(pattern, error.message):
                yield describe(Place(error.file, error.line), found[1])


def _wanted(root: Path) -> Iterator[Requirement]:
    requirements = Requirements(root)
    with suppress(Refused):  # It is among the errors already.
        for file in FILES:
            if (root / file).is_file():
                requirements.read(file)
    for line in requirements.lines:
        with suppress(InvalidRequirement):  # An option, a path or an address.
            if line.installs:
                yield Requirement(line.text.partition(" --")[0])

"""Reading a folder's requirements files as pip does, less Airflow itself."""

import codecs
import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tidewheel.model.graph import Problem
from tidewheel.runner.bundles import digest
from tidewheel.runner.walking import walk

REPLACED = (
    "apache-airflow",
    "apache-airflow-core",
    "apache-airflow-task-sdk",
    "apache-airflow-providers-standard",
    "tidewheel",
)
"""What Tidewheel stands in for, and so never installs."""
BUNDLE = "\0"
"""Stands for the bundle's root in `Line.text`."""

_ENCODINGS = {codecs.BOM_UTF32_LE: "utf-32", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_CODING = re.compile(rb"\A(?:.*\n)??#.*coding[:=]\s*([-\w.]+)")
_COMMENT = re.compile(r"(^|\s)#.*")
_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_INCLUDES = {"-r": False, "--requirement": False, "-c": True, "--constraint": True}
"""Whether the file that each option names holds constraints."""
_PASSED_ON = (*_INCLUDES, "-i", "--index-url", "--extra-index-url", "--no-index", "--no-binary", "--only-binary")
_FOR_PIP_ALONE = ("--prefer-binary", "--require-hashes", "--use-deprecated", "--use-feature")
_AIRFLOW_HOME = re.compile(r"(file://)?/(usr/local|opt)/airflow/")
_ARCHIVES = (".whl", ".zip", ".tar.gz")
_EXTRAS = {"aws": "amazon", "s3": "amazon", "gcp": "google", "azure": "microsoft-azure", "mssql": "microsoft-mssql"}
_EXTRAS |= {"kubernetes": "cncf-kubernetes", "spark": "apache-spark", "hive": "apache-hive"}
_CORE_EXTRAS = re.compile(
    "aiobotocore|all.*|apache-(atlas|webhdfs)|async|celery|cgroups|cloudpickle|crypto|deprecated-api|devel.*|fab|.*-auth"
    "|github-enterprise|graphviz|gunicorn|kerberos|ldap|leveldb|memray|otel|password|rabbitmq|saml|sentry|standard"
    "|statsd|uv|virtualenv"
)
"""Extras for Airflow's own servers, which name no provider that a task could use."""
_LIBRARY_EXTRAS = ("pandas", "polars", "s3fs")


def without_passwords(text: str) -> str:
    """An index's address may hold one."""
    return re.sub(r"://[^/\s@]+@", "://***@", text)


class Refused(Exception):
    def __init__(self, file: str, line: int | None, message: str, *, passing: bool = False) -> None:
        self.passing = passing
        """Whether the same lines may work later."""
        self.problem = Problem(file, line, without_passwords(message))


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str
    """As uv should see it."""
    subject: str
    """The package or address that the line is about."""
    constraint: bool

    @property
    def installs(self) -> bool:
        return not self.constraint and (not self.text.startswith("-") or self.text.startswith(("-r", "--requirement")))


@dataclass
class Requirements:
    root: Path
    lines: list[Line] = field(default_factory=list)
    """From every file, with those that one file names in another put in place."""
    trusted_hosts: list[str] = field(default_factory=list)
    prereleases: bool = False
    local: dict[str, str] = field(default_factory=dict)
    """The digests of the wheels and source trees in the bundle that lines point to."""
    _seen: set[tuple[str, bool]] = field(default_factory=set)

    def read(self, file: str, constraint: bool = False) -> None:
        if (file, constraint) in self._seen:
            return
        self._seen.add((file, constraint))
        for number, text in _logical_lines(file, (self.root / file).read_bytes()):
            for rewritten, subject in self._rewrite(file, number, text, constraint):
                self.lines.append(Line(file, number, rewritten, subject, constraint and not rewritten.startswith("-")))

    def blame(self, message: str) -> Line:
        """The line that uv's message mentions first, preferring what is asked for to what merely constrains it."""

        def rank(line: Line) -> tuple[bool, bool, int]:
            found = line.subject and re.search(rf"(?<![\w-]){re.escape(line.subject)}(?![\w-])", message, re.IGNORECASE)
            return not found, not line.installs, found.start() if found else 0

        return min(self.lines, key=rank)

    def _rewrite(self, file: str, number: int, text: str, constraint: bool) -> Iterator[tuple[str, str]]:
        name, value = match.groups() if (match := _OPTION.fullmatch(text)) else ("", text)
        value = value.strip("\"'") if name else value
        if name in _INCLUDES and not re.match(r"https?://|\$", value):
            if (found := self._locate(file, value)) is None or not (self.root / found).is_file():
                raise Refused(file, number, f"{value} is not in the DAG folder. Add it, or correct the path.")
            self.read(found, _INCLUDES[name])
        elif name == "--trusted-host":
            self.trusted_hosts.append(value)
        elif name in ("-f", "--find-links"):
            yield f"--find-links {self._pin(file, value)}", value
        elif name == "--pre":
            self.prereleases = True
        elif name in _PASSED_ON:
            yield f"{name} {value}".strip(), value
        elif name and name not in ("-e", "--editable"):
            if name not in _FOR_PIP_ALONE:
                raise Refused(file, number, f"A requirements file has no option {name}. Correct or remove the line.")
        elif re.match(r"[\w+]+://|[./$]|[^@\s]*/", value) or value.endswith(_ARCHIVES):
            yield self._pin(file, value), posixpath.basename(value)
        else:
            yield from _named(file, number, value, constraint)

    def _locate(self, file: str, value: str) -> str | None:
        """The path in the bundle that a line means, which on MWAA or in Airflow's image begins with Airflow's home."""
        if home := _AIRFLOW_HOME.match(value):
            guesses = [value[home.end() :], re.sub("^dags(/|$)", "./", value[home.end() :])]
        else:
            guesses = [posixpath.join(posixpath.dirname(file), value), value]
        for guess in map(posixpath.normpath, guesses):
            if guess.split("/")[0] not in ("", "..") and os.path.exists(self.root / self._holder(guess)):
                return guess
        return None

    def _holder(self, path: str) -> str:
        return "plugins.zip" if path.split("/")[0] == "plugins" and (self.root / "plugins.zip").is_file() else path

    def _under(self, path: str) -> dict[str, str]:
        top = self.root / self._holder(path)
        files = sorted(top / name for name, _ in walk(top)) if top.is_dir() else [top]
        return {str(file.relative_to(self.root)): digest(file.read_bytes()) for file in files}

    def _pin(self, file: str, value: str) -> str:
        if (found := self._locate(file, value)) is None:
            return value
        self.local |= self._under(found)
        return f"{BUNDLE}/{found}"


def _named(file: str, number: int, text: str, constraint: bool) -> Iterator[tuple[str, str]]:
    try:
        requirement = Requirement(re.sub(r"\$\{\w+\}", "0", re.split(r"\s--", text)[0]))
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise Refused(file, number, f"{text!r} is no requirement: {reason}. Write one like pandas==2.3.3.") from None
    name = canonicalize_name(requirement.name)
    if name not in REPLACED:
        yield text, name
    elif name == "apache-airflow" and not constraint:
        for extra in sorted(map(canonicalize_name, requirement.extras)):
            if not _CORE_EXTRAS.fullmatch(extra):
                package = extra if extra in _LIBRARY_EXTRAS else f"apache-airflow-providers-{_EXTRAS.get(extra, extra)}"
                yield (f"{package} ; {requirement.marker}" if requirement.marker else package), package


def _logical_lines(file: str, data: bytes) -> Iterator[tuple[int, str]]:
    declared = match[1].decode() if (match := _CODING.match(data)) else "utf-8-sig"
    encoding = next((name for mark, name in _ENCODINGS.items() if data.startswith(mark)), declared)
    try:
        lines = data.decode(encoding, errors="replace").splitlines()
    except LookupError:
        raise Refused(file, 1, f"There is no encoding named {encoding}. Save the file as UTF-8.") from None
    first, joined = 1, ""
    for number, line in enumerate([*lines, ""], 1):
        if line.endswith("\\") and not line.lstrip().startswith("#"):
            joined += line[:-1]
            continue
        if text := _COMMENT.sub("", joined + line).strip():
            yield first, text
        first, joined = number + 1, ""

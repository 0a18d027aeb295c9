"""Judges one thing that code asks for: a module, a Variable, a Connection, a command or a path."""

import os
import re
from collections.abc import Iterator

from tidewheel.compat import hook
from tidewheel.migration import commands, findings
from tidewheel.migration.findings import Finding, Place
from tidewheel.migration.project import Project
from tidewheel.migration.worker import Worker
from tidewheel.model.jobs import SecretKind, Vault

_OBSTACLES = {
    re.compile(
        r"airflow\.(settings\.(Session|engine|SQL_ALCHEMY_CONN)|utils\.(session|db|db_cleanup)\.(?!merge_conn)\w+"
        r"|(api\.(client|common)|jobs)\.(?!.*\b(trigger_dag|get_task_instance)$)([a-z_]+\.)*\w+"
        r"|models\.(\w+\.)?(DagModel|DagTag|Log|Pool|TaskFail|SlaMiss|SerializedDagModel|clear_task_instances))(?![^.])"
    ): findings.database,
    re.compile(r"airflow\..*\.SubDagOperator"): findings.subdag,
    re.compile(r"airflow\.(.*\.Docker(Swarm)?Operator|.*task\.docker)|docker\.from_env"): findings.docker,
}
_HOME = re.compile(r"(?<![\w/.-])(?<!:-)(?:/opt|/usr/local|/home|/root|~)/airflow(?![\w-])[\w/.-]*")
_TEMPLATE = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_IN_TEMPLATE = re.compile(
    r"""(?<![\w.])(var\.(?:value|json)|conn)(?:\.get\(\s*['"]([^'"]+)['"]\s*\)|\.(?!get\()(\w+)|\[['"]([^'"]+)['"]\])"""
)
_NAME = re.compile(r"[\w./@:-]+")
_NOT_NEEDED = ("aws_default", "emr_default", "fs_default")
"""Connections that tasks do without."""


def obstacle(at: Place, name: str) -> Iterator[Finding]:
    """Of using something by this full name."""
    for pattern, describe in _OBSTACLES.items():
        if found := pattern.match(name):
            yield describe(at, ".".join(found[0].split(".")[-2 if found[0].endswith(("docker", "env")) else -1 :]))


class Supplies:
    def __init__(self, project: Project, worker: Worker, vault: Vault) -> None:
        self._project, self._worker, self._vault = project, worker, vault

    def module(self, at: Place, name: str) -> Iterator[Finding]:
        if name.partition(".")[0] == "airflow":
            name = _behind(name)
            if name.startswith("airflow") and not re.match(r"airflow\.providers\.(?!standard\b)", name):
                yield findings.unknown_import(at, name)
                return
        if not self._worker.imports(name) and not self._worker.asks_for(package := self._worker.package_of(name)):
            yield findings.package(at, package, f"Deployed tasks cannot import {name}.")

    def variable(self, at: Place, name: str) -> Iterator[Finding]:
        if self._lacks("variable", "AIRFLOW_VAR_", name):
            yield findings.variable(at, name)

    def connection(self, at: Place, name: str) -> Iterator[Finding]:
        if name not in _NOT_NEEDED and self._lacks("connection", "AIRFLOW_CONN_", name):
            yield findings.connection(at, name)

    def text(self, at: Place, text: str) -> Iterator[Finding]:
        for path in _HOME.findall(text):
            yield findings.home(at, path.rstrip("/."))
        for template in _TEMPLATE.findall(text):
            for kind, *spellings in _IN_TEMPLATE.findall(template):
                yield from (self.connection if kind == "conn" else self.variable)(at, "".join(spellings))

    def script(self, at: Place, script: str) -> Iterator[Finding]:
        for name in commands.programs(script):
            if name in commands.ON_LAMBDA or name.endswith((".sh", ".bash")) or self._brings(name):
                continue
            if name in ("docker", "docker-compose"):
                yield findings.docker(at, f"The {name} command")
            elif name == "airflow":
                yield findings.database(at, "The airflow command")
            elif name not in commands.PACKAGES:
                yield findings.command(at, name, commands.INSTEAD.get(name, "Do the work in Python"))
            elif not self._worker.asks_for(commands.PACKAGES[name]):
                yield findings.package(at, commands.PACKAGES[name], f"Lambda has no {name} command.")

    def _brings(self, command: str) -> bool:
        shelves = self._project.shelves.values()
        return any(shelf.joinpath(f"bin/{command}").is_file() for shelf in shelves) or command in self._worker.scripts

    def _lacks(self, kind: SecretKind, prefix: str, name: str) -> bool:
        """A name that is computed cannot be looked for."""
        return (
            bool(_NAME.fullmatch(name))
            and prefix + name.upper() not in os.environ
            and self._vault.get(kind, name) is None
        )


def _behind(name: str) -> str:
    """The module that serves an `airflow` name; the name itself if the table has no row for it."""
    table = hook.table()
    module, _, last = name.rpartition(".")
    if name in table:
        homes = {home for home, _ in table[name].values()}
        return min(homes) if len(homes) == 1 else "tidewheel"
    names = table.get(module, {})
    return source[0] if (source := names.get(last) or names.get("*")) else name

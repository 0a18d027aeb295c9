"""Reads a DAG file, and the helpers and callbacks that it can reach, for what they need and what stands in the way."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tidewheel.migration import findings
from tidewheel.migration.findings import Finding, Place
from tidewheel.migration.modules import Definition, Module
from tidewheel.migration.project import UNKNOWN, Project, Unit
from tidewheel.migration.supplies import Supplies, obstacle

_READS_SECRET = re.compile(r"airflow\..*\.(get_connection|get_connection_from_secrets|get_hook|Connection\.get)")
_READS_VARIABLE = re.compile(r"(airflow\.(.*\.)?|tidewheel\.)Variable\.get")
_STARTS_PROGRAM = re.compile(r"subprocess\.(run|call|check_call|check_output|Popen|getoutput)|os\.(system|popen)")
_SESSIONS = ("Session", "create_session", "provide_session", "NEW_SESSION", "A query for Connection")
_BY_ID = re.compile(
    r"\.query\([\w.]*Connection(\.conn_id)?\)\.(filter_by\(conn_id=|(filter|where)\([\w.]*\.conn_id ==)"
)
_TAKES_FALLBACK = ("os.getenv", "os.environ.get", "os.environ.setdefault")
_OPENS_FILE = re.compile(r"open|(read|to)_(csv|parquet|json|excel|pickle|feather)")


@dataclass
class Reading:
    """Of one unit. Kept, since many DAG files share their helpers."""

    findings: list[Finding] = field(default_factory=list)
    if_it_fails: list[Finding] = field(default_factory=list)
    """Explanations for imports, which do no harm if they succeed and go unused."""
    leads_to: dict[Unit, None] = field(default_factory=dict)


class Reader:
    def __init__(self, project: Project, supplies: Supplies) -> None:
        self._project, self._supplies = project, supplies
        self._readings: dict[Unit, Reading] = {}

    def file(self, file: str) -> list[Reading]:
        module = self._project.file(file)
        return list(self._reach(Unit(module, node) for node in [module.tree, *module.definitions.values()]).values())

    def texts(self, file: str, line: int) -> Iterator[tuple[Place, str]]:
        """What may name a file, in the function that starts here and in those it calls."""
        module = self._project.file(file)
        if line not in module.starting_at:
            return
        for unit in self._reach([Unit(module, module.starting_at[line])], only_calls=True):
            parts: set[ast.AST] = set()
            for node in unit.module.live(unit.node):
                if not isinstance(node, ast.expr) or node in parts:
                    continue
                at, text = Place(unit.module.file, node.lineno), self._project.text(unit.module, node)
                if text.strip(UNKNOWN):
                    parts.update(ast.walk(node))
                    yield at, text
                elif isinstance(node, ast.Call) and node.args and _OPENS_FILE.fullmatch(_last_name(node.func)):
                    name = self._project.text(unit.module, node.args[0])
                    if re.fullmatch(r"\w[\w./-]*", name):
                        yield at, f"./{name}"

    def returned(self, file: str, line: int) -> Iterator[tuple[Place, str]]:
        """What the function that starts here returns."""
        module = self._project.file(file)
        for node in ast.walk(module.starting_at[line]) if line in module.starting_at else ():
            if isinstance(node, ast.Return) and node.value:
                yield Place(file, node.lineno), self._project.text(module, node.value)

    def _reach(self, start: Iterable[Unit], only_calls: bool = False) -> dict[Unit, Reading]:
        reached: dict[Unit, Reading] = {}
        for unit in (pending := list(start)):
            if unit not in reached and not (only_calls and isinstance(unit.node, ast.Module)):
                if unit not in self._readings:
                    self._readings[unit] = self._read(unit)
                reached[unit] = self._readings[unit]
                pending += reached[unit].leads_to
        return reached

    def _read(self, unit: Unit) -> Reading:
        module, reading = unit.module, Reading()
        passed: set[ast.AST] = set()
        for node in module.live(unit.node):
            if node in passed:
                continue
            at = Place(module.file, getattr(node, "lineno", None))
            match node:
                case ast.Import() | ast.ImportFrom():
                    for name in module.imported(node):
                        self._import(reading, module, at, name, node in module.optional)
                case ast.Name() | ast.Attribute() if name := module.dotted(node):
                    passed.update(ast.walk(node))
                    reading.findings += obstacle(at, name)
                    if (found := self._project.follow(module, name)) and isinstance(found.node, Definition):
                        reading.leads_to[found] = None
                case ast.Constant(str(text)):
                    reading.findings += self._supplies.text(at, text)
                case ast.Call(function, arguments) if module.dotted(function) in _TAKES_FALLBACK:
                    passed.update(arguments)
                case ast.Call(function) if module.dotted(function).startswith("sys.path."):
                    passed.update(ast.walk(node))
                case ast.Compare(comparators=[other]) if module.dotted(other) == "sys.path":
                    passed.update(ast.walk(node))
                case ast.Call():
                    reading.findings += self._call(module, at, node)
                case ast.FunctionDef() if any("task.bash" in ast.unparse(each) for each in node.decorator_list):
                    for result in ast.walk(node):
                        if isinstance(result, ast.Return) and result.value:
                            script = self._project.text(module, result.value)
                            reading.findings += self._supplies.script(Place(module.file, result.lineno), script)
        if any(each.name in _SESSIONS for each in reading.findings) and _only_finds_connections(unit):
            reading.findings = [each for each in reading.findings if each.name not in _SESSIONS]
        return reading

    def _import(self, reading: Reading, module: Module, at: Place, name: str, optional: bool) -> None:
        ours = list(self._project.path_to(name))
        missing = [] if ours else list(self._supplies.module(at, name.removesuffix(".*")))
        if missing and (ours := self._project.namesakes(name.partition(".")[0], module.file)):
            missing = []
        reading.leads_to |= {Unit(each, each.tree): None for each in ours}
        if blocked := list(obstacle(at, name)):
            reading.if_it_fails += blocked
        elif not optional:
            reading.findings += missing

    def _call(self, module: Module, at: Place, call: ast.Call) -> Iterator[Finding]:
        name, supplies = module.dotted(call.func), self._supplies
        keywords = {keyword.arg or "": keyword.value for keyword in call.keywords}
        first = next(iter(call.args), None) or keywords.get("key") or keywords.get("args")

        def text(node: ast.expr | None) -> str:
            return self._project.text(module, node) if node else UNKNOWN

        if _READS_VARIABLE.fullmatch(name) and len(call.args) < 2 and not keywords.keys() & {"default_var", "default"}:
            yield from supplies.variable(at, text(first))
        elif _READS_SECRET.fullmatch(name) or re.fullmatch(r"airflow\..*Hook", name):
            yield from supplies.connection(at, text(first))
        elif _STARTS_PROGRAM.fullmatch(name):
            yield from supplies.script(at, text(first.elts[0] if isinstance(first, ast.List) and first.elts else first))
        elif _last_name(call.func) == "query" and first and module.dotted(first).startswith("airflow."):
            yield findings.database(at, f"A query for {ast.unparse(first)}")
        for keyword, value in keywords.items():
            here = Place(module.file, value.lineno)
            if keyword.endswith("conn_id") and not name.endswith(".Connection"):
                yield from supplies.connection(here, text(value))
            elif keyword == "bash_command":
                yield from supplies.script(here, text(value))
            elif keyword == "in_cluster" and ast.unparse(value) == "True":
                yield findings.cluster(here, "in_cluster")


def _last_name(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _only_finds_connections(unit: Unit) -> bool:
    """A session can add a Connection, and find one by its id."""
    calls = [node for node in unit.module.live(unit.node) if isinstance(node, ast.Call)]
    names = [_last_name(call.func) for call in calls]
    by_id = [call for call in calls if _last_name(call.func) in ("filter", "filter_by", "where")]
    found = sum(bool(_BY_ID.search(ast.unparse(call))) for call in by_id)
    executes = any(re.search(r"(?i)session(\(\))?\.(execute|scalars?)$", ast.unparse(call.func)) for call in calls)
    return not executes and found == names.count("query") and bool(found or "Connection" in names)

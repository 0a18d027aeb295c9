"""What shows only in a loaded DAG: its tasks' real arguments, their timeouts, and the files that they share."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidewheel.migration import findings
from tidewheel.migration.findings import Finding, Place
from tidewheel.migration.project import UNKNOWN
from tidewheel.migration.reading import Reader
from tidewheel.migration.supplies import Supplies, obstacle
from tidewheel.model.graph import Graph, Node
from tidewheel.model.traits import Traits

_RUNS_HERE = re.compile(r"bash_command|env|op_args|op_kwargs|templates_dict|file_?(path|name)|files|local_\w+")
"""Fields whose paths are on the worker, and not on some machine that it calls."""
_COMPUTED = re.compile(rf"\{{\{{.*?\}}\}}|\$\{{?\w+\}}?|{UNKNOWN}")
_LOCAL = re.compile(
    r"(?:^\./|(?<![\w/.:*-])(?:/tmp|/var/tmp|/data|/opt/airflow|/usr/local/airflow|~)/)[\w*][\w./*=-]*|^/[\w/-]+\.\w+$"
)
_READ_ONLY = re.compile(r".*\.(py|sh|sql|jar|pem|ya?ml)|/(mnt|dev|etc|proc)/.*|.*/airflow/(dags|plugins|dbt)(/.*)?")


class _Mention(NamedTuple):
    node: int
    at: Place


def review(graph: Graph, traits: Sequence[Traits], reader: Reader, supplies: Supplies) -> Iterator[Finding]:
    file = graph.profile.file
    by_id = {each.task_id: each for each in traits if each.dag_id == graph.profile.dag_id}
    mentions: defaultdict[str, list[_Mention]] = defaultdict(list)
    in_functions: dict[tuple[str, int], list[tuple[Place, str]]] = {}
    too_long: list[Node] = []
    for index, node in enumerate(graph.nodes):
        task, at = by_id[node.task_id], Place(file, node.line)
        yield from _needs(task, at, supplies)
        if (node.timeout or 0) > findings.LAMBDA_SECONDS and not (
            node.sensor or node.noop or node.container or task.defers
        ):
            too_long.append(node)
        texts = [(at, text) for name, values in task.arguments.items() if _RUNS_HERE.fullmatch(name) for text in values]
        paths = _paths(texts)
        for function in task.functions:
            if function not in in_functions:
                in_functions[function] = _paths(list(reader.texts(*function)))
            paths += in_functions[function]
        for place, path in paths:
            mentions[path].append(_Mention(index, place))
    if too_long:
        longest = max(node.timeout or 0 for node in too_long)
        yield findings.timeout(Place(file, too_long[0].line), [node.task_id for node in too_long], longest)
    yield from _handoffs(graph, mentions)
    followers = {graph.nodes[parent].task_id: node.task_id for node in graph.nodes for parent in node.upstream}
    givers = {function: task_id for task_id in followers for function in by_id[task_id].functions}
    for function, task_id in givers.items():
        for place, path in _paths([(at, text) for at, text in reader.returned(*function) if " " not in text]):
            yield findings.handoff(place, path, task_id, followers[task_id])


def _needs(task: Traits, at: Place, supplies: Supplies) -> Iterator[Finding]:
    for name in task.classes:
        yield from obstacle(at, name)
    for name in task.connections:
        yield from supplies.connection(at, name)
    for field, texts in task.arguments.items():
        for text in texts:
            yield from supplies.text(at, text)
            if field == "bash_command":
                yield from supplies.script(at, text)


def _paths(texts: list[tuple[Place, str]]) -> list[tuple[Place, str]]:
    found = [(at, path) for at, text in texts for path in _LOCAL.findall(_COMPUTED.sub("*", text))]
    return [(at, path.rstrip("/.")) for at, path in found if not _READ_ONLY.fullmatch(path)]


def _handoffs(graph: Graph, mentions: dict[str, list[_Mention]]) -> Iterator[Finding]:
    """A path, or a folder and a path in it, that a task names and a later task names elsewhere.

    Tasks that run the same line of code use the path for scratch, which works.
    """
    if not mentions:
        return
    ancestors: list[int] = []
    for node in graph.nodes:
        mask = 0
        for parent in node.upstream:
            mask |= ancestors[parent] | 1 << parent
        ancestors.append(mask)
    for path, own in mentions.items():
        above = [each for match in re.finditer("/", path) for each in mentions.get(path[: match.start()], ())]
        first_at = {each.at: each for each in reversed([*own, *above])}.values()
        pairs = (sorted((one, other)) for other in first_at for one in own if one.at != other.at)
        for earlier, later in pairs:
            if ancestors[later.node] >> earlier.node & 1:
                names = graph.nodes[earlier.node].task_id, graph.nodes[later.node].task_id
                yield findings.handoff(later.at, path.removeprefix("./"), *names)
                break

"""Tasks in different DAGs that wait for one another."""

from collections import deque
from collections.abc import Callable, Iterator

from tidewheel.engine import catalog
from tidewheel.engine.layout import Layout
from tidewheel.engine.run import Run

_Step = tuple[str, int, float]
"""A DAG, a node, and how many seconds the run's logical date lies before that of the run we began in."""
_MOST_HOPS = 100_000


def cycle(layout_of: Callable[[str], Layout | None], dag_id: str, node: int) -> list[str]:
    """The waiting tasks on a path from this one back to itself in the same run, or nothing if there is none."""
    start: _Step = (dag_id, node, 0)
    came_from: dict[_Step, _Step] = {}
    visits: dict[tuple[str, int], int] = {}
    queue = deque([start])
    while queue and start not in came_from and len(came_from) < _MOST_HOPS:
        step = queue.popleft()
        for awaited in _awaited(layout_of, step):
            # A DAG that waits for its own previous run leads back through ever earlier dates.
            if awaited not in came_from and visits.get(awaited[:2], 0) < 8:
                visits[awaited[:2]] = visits.get(awaited[:2], 0) + 1
                came_from[awaited] = step
                queue.append(awaited)
    if start not in came_from:
        return []
    path = [start, came_from[start]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    nodes = [(name, layout.nodes[index]) for name, index, _ in reversed(path) if (layout := layout_of(name))]
    return [f"{name}.{each.task_id}" for name, each in nodes if each.links]


def through(run: Run, node: int) -> list[str]:
    entries = catalog.live(run.world).entries

    def layout_of(dag_id: str) -> Layout | None:
        if dag_id == run.dag_id:
            return run.layout
        return catalog.layout_of(run.world, dag_id, entries[dag_id].version) if dag_id in entries else None

    return cycle(layout_of, run.dag_id, node)


def _awaited(layout_of: Callable[[str], Layout | None], step: _Step) -> Iterator[_Step]:
    dag_id, index, offset = step
    layout = layout_of(dag_id)
    assert layout
    node = layout.nodes[index]
    yield from ((dag_id, up, offset) for up in node.upstream)
    for link in node.links:
        other = layout_of(link.dag_id)
        if other and link.kind != "triggers" and link.delta is not None:
            named = [other.index[task_id] for task_id in link.task_ids if task_id in other.index]
            if link.group:
                named = [n for n, each in enumerate(other.nodes) if f"{each.group}.".startswith(f"{link.group}.")]
            awaited = named if link.task_ids or link.group else other.leaves
            yield from ((link.dag_id, each, offset + link.delta) for each in awaited)

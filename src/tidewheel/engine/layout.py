"""A graph with the look-ups that planning needs, worked out once and shared by all its runs."""

from collections.abc import Hashable, Iterator

from tidewheel import limits
from tidewheel.model.graph import Graph, Node, Width


def sources_of(width: Width) -> Iterator[int]:
    if width.op == "result":
        yield width.value
    for part in width.of:
        yield from sources_of(part)


class Layout:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes = nodes = graph.nodes
        self.lanes = min(graph.max_active_tasks, limits.RUNNING_TASKS_PER_RUN)
        """How many tasks of one run may run at once."""
        self.index = {node.task_id: n for n, node in enumerate(nodes)}
        self.sources = {n: tuple(sources_of(node.width)) for n, node in enumerate(nodes) if node.width}
        """For each mapped node, the nodes whose results decide its width."""
        self.feeders = {source for sources in self.sources.values() for source in sources}
        self.looks_back = any(node.depends_on_past or node.wait_for_downstream for node in nodes)
        self.slas = {n: node.sla for n, node in enumerate(nodes) if node.sla is not None}

        self.downstream: list[list[int]] = [[] for _ in nodes]
        self.paired: list[list[int]] = [[] for _ in nodes]
        """The upstream nodes in the same mapped group, which count index by index."""
        self.dependents: list[set[int]] = [set() for _ in nodes]
        """Every node whose decision can turn on this one: downstream, after a setup, or mapped over its result."""
        for n, node in enumerate(nodes):
            for up in node.upstream:
                self.downstream[up].append(n)
                if self.in_step(up, n):
                    self.paired[n].append(up)
            for other in (*node.upstream, *node.setups, *self.sources.get(n, ())):
                self.dependents[other].add(n)

        counted = [node.fails_run for node in nodes]
        leaves = [n for n in range(len(nodes)) if counted[n] and not any(counted[d] for d in self.downstream[n])]
        self.leaves = leaves or [n for n in range(len(nodes)) if not self.downstream[n]]
        """The nodes that decide the run's state."""
        self.restraints = [self._restraint(node) for node in nodes]
        """None for a node that starts as soon as it is ready. Nodes that share a value are held back together."""

    def in_step(self, a: int, b: int) -> bool:
        group = self.nodes[a].mapped_group
        return group is not None and group == self.nodes[b].mapped_group

    def _restraint(self, node: Node) -> Hashable:
        if node.depends_on_past or node.wait_for_downstream or node.max_active_per_dag or node.max_active_per_run:
            return node.task_id
        if node.pool or self.graph.max_active_tasks_per_dag:
            return node.pool, node.pool_slots
        return None

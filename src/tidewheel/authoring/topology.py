"""Facts about a DAG's shape. Nothing here recurses, and sets of tasks are bits in an int, so long chains are cheap."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heapify, heappop, heappush

Edges = Sequence[Sequence[int]]


class Cycle(Exception):
    def __init__(self, path: list[str]) -> None:
        self.path = path


def order(upstream: Mapping[str, set[str]], downstream: Mapping[str, set[str]]) -> list[str]:
    """Each task after its upstream tasks, and otherwise in the order they were made."""
    names = list(upstream)
    made = {name: index for index, name in enumerate(names)}
    waiting = {name: len(upstream[name]) for name in names}
    ready = [made[name] for name in names if not waiting[name]]
    heapify(ready)
    ordered = []
    while ready:
        ordered.append(names[heappop(ready)])
        for name in downstream[ordered[-1]]:
            waiting[name] -= 1
            if not waiting[name]:
                heappush(ready, made[name])
    if len(ordered) == len(names):
        return ordered
    # Every task that is left has an upstream task that is left, so walking up must come round.
    name, steps = next(name for name in names if waiting[name]), dict[str, int]()
    while name not in steps:
        steps[name] = len(steps)
        name = min(other for other in upstream[name] if waiting[other])
    raise Cycle([name, *reversed(list(steps)[steps[name] :])])


def closures(edges: Edges, visit: Sequence[int], of: Mapping[int, int] | None = None) -> Iterator[tuple[int, int]]:
    """For each task, the bits of all that its edges lead to. `of` gives some tasks a bit; by default all have one."""
    readers = [0] * len(edges)
    for targets in edges:
        for target in targets:
            readers[target] += 1
    kept: dict[int, int] = {}
    for index in visit:
        bits = 0
        for target in edges[index]:
            bits |= kept[target]
            readers[target] -= 1
            if not readers[target]:
                del kept[target]
        yield index, bits
        if readers[index]:
            kept[index] = bits | (1 << index if of is None else of.get(index, 0))


def reachable_weights(weights: Sequence[int], edges: Edges, visit: Sequence[int]) -> list[int]:
    """Each task's weight, plus that of every task that its edges lead to, counted once."""
    holders: dict[int, int] = {}
    for index, weight in enumerate(weights):
        holders[weight] = holders.get(weight, 0) | 1 << index
    totals = list(weights)
    for index, bits in closures(edges, visit):
        if len(edges[index]) == 1:
            totals[index] += totals[edges[index][0]]
        elif bits:
            totals[index] += sum(weight * (bits & mask).bit_count() for weight, mask in holders.items())
    return totals


def required_setups(setups: Sequence[int], teardowns: set[int], up: Edges, down: Edges) -> list[tuple[int, ...]]:
    """For each task, the setups above it whose scope it is in: those with a teardown below it, or with none."""
    found: list[tuple[int, ...]] = [()] * len(up)
    if not setups:
        return found
    bit = {setup: 1 << place for place, setup in enumerate(setups)}
    ended_by = {teardown: sum(bit.get(index, 0) for index in up[teardown]) for teardown in teardowns}
    endless = sum(bit[setup] for setup in setups if teardowns.isdisjoint(down[setup]))
    still_open = dict(closures(down, range(len(up))[::-1], ended_by))
    for index, above in closures(up, range(len(up)), bit):
        bits, chosen = above & (endless | still_open[index]), []
        while bits:
            chosen.append(setups[bits.bit_length() - 1])
            bits ^= bit[chosen[-1]]
        found[index] = tuple(reversed(chosen))
    return found

"""A graph as boxes and lines, from left to right. A closed group is one box, and so is a crowd of like tasks."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, takewhile

from fast_sugiyama import from_edges
from msgspec import Struct

from tidewheel.engine.layout import Layout
from tidewheel.errors import BadInput

WIDTH, HEIGHT = 208, 52
_COLUMN, _ROW = WIDTH + 64, HEIGHT + 36
_SMALL = 40
"""A DAG with no more tasks than this starts with its groups open."""
_CROWD = 12
_MOST_BOXES, _MOST_LINES = 2500, 6000
_TIDY_UP_TO = 200
"""The best layout takes time that grows faster than the graph."""
Point = tuple[float, float]


class Box(Struct):
    id: str
    """A task's id; or, with a prefix that no task has, the name by which a group or crowd is opened."""
    label: str
    tasks: list[str]
    group: str | None
    """The open group or crowd that it is in."""
    operator: str = ""
    x: float = 0
    y: float = 0


class Frame(Struct):
    id: str
    label: str
    x: float
    y: float
    width: float
    height: float


class Drawing(Struct):
    boxes: list[Box]
    lines: list[list[Point]]
    frames: list[Frame]
    """Around the open groups whose boxes happen to have no stranger among them."""
    box: tuple[int, int] = (WIDTH, HEIGHT)


@lru_cache(maxsize=32)
def draw(layout: Layout, flipped: frozenset[str]) -> Drawing:
    """`flipped` names what the user has opened or closed."""
    boxes, edges = _gather_crowds(*_close_groups(layout, flipped), flipped)
    if len(boxes) > _MOST_BOXES or len(edges) > _MOST_LINES:
        raise BadInput(f"{len(boxes):,} boxes and {len(edges):,} lines are too many to draw. Use the list of tasks.")
    lines = _place(boxes, edges)
    return Drawing(boxes, lines, _frames(boxes))


def _close_groups(layout: Layout, flipped: frozenset[str]) -> tuple[list[Box], set[tuple[int, int]]]:
    parents = {group.group_id: group.parent for group in layout.graph.groups}
    boxes = []
    for node in layout.nodes:
        box, group = Box(node.task_id, node.task_id, [node.task_id], _named(node.group), node.operator), node.group
        while group is not None:
            if (len(layout.nodes) > _SMALL) != (_named(group) in flipped):
                box = Box(f"group:{group}", group, [node.task_id], _named(parents.get(group)))
            group = parents.get(group)
        boxes.append(box)
    return _merge(boxes, ((up, n) for n, node in enumerate(layout.nodes) for up in node.upstream))


def _named(group: str | None) -> str | None:
    return group and f"group:{group}"


def _gather_crowds(
    boxes: list[Box], edges: set[tuple[int, int]], flipped: frozenset[str]
) -> tuple[list[Box], set[tuple[int, int]]]:
    for twins in _twins(boxes, edges):
        tasks = [n for n in twins if ":" not in boxes[n].id]
        if len(tasks) > _CROWD:
            name, label = f"crowd:{boxes[tasks[0]].id}", _stem([boxes[n].id for n in tasks])
            for n in tasks:
                if name in flipped:
                    boxes[n].group = name
                else:
                    boxes[n] = Box(name, label, boxes[n].tasks, boxes[n].group)
    return _merge(boxes, edges)


def _stem(names: list[str]) -> str:
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    stem = "".join(letters[0] for letters in shared).rstrip("0123456789")
    return f"{stem}*" if stem else f"{names[0]}, …"


def _merge(boxes: list[Box], edges: Iterable[tuple[int, int]]) -> tuple[list[Box], set[tuple[int, int]]]:
    """Make one of the boxes that share an id."""
    merged: dict[str, Box] = {}
    for box in boxes:
        if merged.setdefault(box.id, box) is not box:
            merged[box.id].tasks += box.tasks
    numbers = {name: n for n, name in enumerate(merged)}
    pairs = {(numbers[boxes[up].id], numbers[boxes[down].id]) for up, down in edges}
    return list(merged.values()), {(up, down) for up, down in pairs if up != down}


def _twins(boxes: list[Box], edges: set[tuple[int, int]]) -> Iterable[list[int]]:
    """Boxes with the same neighbours and group, which can change places without moving a line."""
    neighbours: list[set[tuple[bool, int]]] = [set() for _ in boxes]
    for up, down in edges:
        neighbours[up].add((True, down))
        neighbours[down].add((False, up))
    alike = defaultdict(list)
    for n, box in enumerate(boxes):
        alike[box.group, frozenset(neighbours[n])].append(n)
    return alike.values()


def _place(boxes: list[Box], edges: set[tuple[int, int]]) -> list[list[Point]]:
    """Give the boxes their places, and return the way of each line."""
    tidy, top, lines = len(boxes) <= _TIDY_UP_TO, 0.0, []
    for part in _parts(_without_cycles(edges)):
        # Boxes get negative numbers, since the library numbers the bends of long lines from zero.
        ((positions, _, _, steps),) = from_edges(
            [(~up, ~down) for up, down in part],
            vertex_spacing=_ROW,
            dummy_vertices=True,
            dummy_size=0.4,
            ranking_type="minimize" if tidy else "up",
            transpose=tidy,
        )
        across, along = min(x for _, (x, _) in positions), max(y for _, (_, y) in positions)
        points = {int(n): ((along - y) / _ROW * _COLUMN, top + x - across) for n, (x, y) in positions}
        onward = {int(start): int(end) for start, end in steps or () if int(start) >= 0}
        for start, end in ((int(start), int(end)) for start, end in steps or () if int(start) < 0):
            lines.append([points[start], points[end]])
            while end in onward:
                end = onward[end]
                lines[-1].append(points[end])
        for n, (x, y) in points.items():
            if n < 0:
                boxes[~n].x, boxes[~n].y = x, y
        top = max(y for _, y in points.values()) + _ROW
    joined = {n for edge in edges for n in edge}
    for place, box in enumerate(box for n, box in enumerate(boxes) if n not in joined):
        box.x, box.y = place % 4 * _COLUMN, top + place // 4 * _ROW
    for twins in _twins(boxes, edges):
        places = sorted((boxes[n].y, boxes[n].x) for n in twins)
        for n, (y, x) in zip(twins, places, strict=True):
            boxes[n].x, boxes[n].y = x, y
    return lines


def _parts(edges: set[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Those that no line joins, the largest first. Given several, the library confuses bends with boxes."""
    part_of = {n: {n} for edge in edges for n in edge}
    for edge in edges:
        smaller, larger = sorted((part_of[n] for n in edge), key=len)
        if smaller is not larger:
            larger |= smaller
            part_of |= dict.fromkeys(smaller, larger)
    parts = defaultdict(list)
    for edge in sorted(edges):
        parts[id(part_of[edge[0]])].append(edge)
    return sorted(parts.values(), key=len, reverse=True)


def _without_cycles(edges: set[tuple[int, int]]) -> set[tuple[int, int]]:
    """A task outside a closed group can lie between two inside it. Then the line back into the group is left out."""
    above = defaultdict(set)
    for up, down in edges:
        above[down].add(up)
    while True:
        try:
            TopologicalSorter(above).prepare()
            return {(up, down) for down, ups in above.items() for up in ups}
        except CycleError as error:
            up, down = max(pairwise(error.args[1]), key=lambda edge: edge[0] - edge[1])
            above[down].remove(up)


def _frames(boxes: list[Box]) -> list[Frame]:
    members = defaultdict(list)
    for box in boxes:
        if box.group:
            members[box.group].append(box)
    frames = []
    for name, inside in members.items():
        left, right = min(box.x for box in inside), max(box.x for box in inside)
        top, bottom = min(box.y for box in inside), max(box.y for box in inside)
        near = (box for box in boxes if left <= box.x <= right and top - _ROW < box.y < bottom + _ROW)
        if all(box.group == name for box in near):
            label = name.removeprefix("group:") if name.startswith("group:") else f"{len(inside):,} tasks"
            frames.append(
                Frame(name, label, left - 10, top - 24, right - left + WIDTH + 20, bottom - top + HEIGHT + 32)
            )
            for box in inside:
                box.label = box.label.removeprefix(f"{label}.")
    return frames

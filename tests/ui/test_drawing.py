import random
from itertools import combinations

import pytest

from tidewheel.engine.layout import Layout
from tidewheel.errors import BadInput
from tidewheel.model.graph import Graph, Group, Node, Profile
from tidewheel.ui.drawing import HEIGHT, WIDTH, draw


def layout(nodes):
    groups = tuple(Group(name) for name in {node.group for node in nodes} if name)
    return Layout(Graph(Profile("dag"), tuple(nodes), groups))


@pytest.mark.parametrize("seed", range(40))
def test_every_task_has_one_box_no_boxes_overlap_and_lines_are_the_dependencies(seed):
    chance = random.Random(seed)
    nodes = [
        Node(
            f"t{n}",
            upstream=tuple(chance.sample(range(n), min(n, chance.randrange(3)))),
            group=chance.choice([None, None, "a", "b"]),
        )
        for n in range(chance.choice([1, 3, 30, 60, 250]))
    ]
    closed = frozenset(["group:a", "group:b"] if len(nodes) <= 40 else [])
    for flipped in (closed, closed ^ {"group:a", "group:b"}):
        drawing = draw(layout(nodes), flipped)
        assert sorted(task for box in drawing.boxes for task in box.tasks) == sorted(node.task_id for node in nodes)
        assert not any(abs(a.x - b.x) < WIDTH and abs(a.y - b.y) < HEIGHT for a, b in combinations(drawing.boxes, 2))
        assert all(line[0][0] < line[-1][0] for line in drawing.lines)
    place = {task: (box.x, box.y) for box in drawing.boxes for task in box.tasks}
    wanted = {(place[f"t{up}"], place[node.task_id]) for node in nodes for up in node.upstream}
    assert {(line[0], line[-1]) for line in drawing.lines} == wanted


def test_a_wide_fan_is_one_box_until_it_is_opened():
    fan = layout([Node("start"), *(Node(f"shard_{n:03}", upstream=(0,)) for n in range(498))])
    start, crowd = draw(fan, frozenset()).boxes
    assert (start.label, crowd.label, len(crowd.tasks)) == ("start", "shard_*", 498)
    heights = [box.y for box in draw(fan, frozenset([crowd.id])).boxes[1:]]
    assert len(heights) == 498 and heights == sorted(heights)


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(BadInput, match="too many to draw"):
        draw(layout([Node(f"t{n}", upstream=(n - 1,) if n else ()) for n in range(20_000)]), frozenset())

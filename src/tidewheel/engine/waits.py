"""What the graphs alone show about waits between DAGs: cycles, absent tasks, and dates that never meet."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from functools import cache
from itertools import islice

from tidewheel.engine import deadlocks
from tidewheel.engine.layout import Layout
from tidewheel.model.graph import Graph, Link, Problem
from tidewheel.schedule import slots
from tidewheel.schedule.spec import Schedule

_DATES_TRIED = 100
_HORIZON = timedelta(days=3660)


def warnings(graphs: Mapping[str, Graph]) -> Iterator[Problem]:
    layout_of = cache(lambda dag_id: Layout(graphs[dag_id]) if dag_id in graphs else None)
    can_meet = cache(_can_meet)
    awaited = {link.dag_id for graph in graphs.values() for node in graph.nodes for link in node.links}
    in_a_cycle: set[str] = set()
    for dag_id, graph in graphs.items():
        for index, node in enumerate(graph.nodes):
            for link in node.links:
                if (layout := layout_of(link.dag_id)) and (absent := _absent(link, layout)):
                    message = f"{dag_id}.{node.task_id} waits for {absent!r}, which {link.dag_id} does not have."
                    yield Problem(graph.profile.file, node.line, f"{message} Correct the id.")
                if link.kind == "triggers" or link.delta is None or link.dag_id not in graphs:
                    continue
                name, other = f"{dag_id}.{node.task_id}", graphs[link.dag_id].profile
                if (
                    dag_id in awaited
                    and name not in in_a_cycle
                    and (cycle := deadlocks.cycle(layout_of, dag_id, index))
                ):
                    in_a_cycle.update(cycle)
                    message = (
                        f"Deadlock: these tasks wait for each other until they time out: {' -> '.join(cycle)}. "
                        "Remove one of the waits, or point it at an earlier run with execution_delta."
                    )
                elif link.kind == "senses" and not can_meet(graph.profile.schedule, other.schedule, link.delta):
                    message = (
                        f"{name} waits for a date that the schedule of {link.dag_id} never gives. "
                        "Correct execution_delta, or pass match_within to take the latest earlier run."
                    )
                else:
                    continue
                yield Problem(graph.profile.file, node.line, message)


def _absent(link: Link, layout: Layout) -> str | None:
    if link.group and link.group not in {group.group_id for group in layout.graph.groups}:
        return link.group
    return next((task_id for task_id in link.task_ids if task_id not in layout.index), None)


def _can_meet(ours: Schedule, theirs: Schedule, seconds: float) -> bool:
    """Tried from both sides, since the first dates of a dense schedule may all miss a sparse one."""
    start = max((each.start for each in (ours, theirs) if each.start), default=None)
    if not (ours.timetable and theirs.timetable and start):
        return True
    delta = timedelta(seconds=seconds)
    return any(
        slots.count_between(other, slot.logical_date + shift, slot.logical_date + shift)
        for one, other, shift in ((ours, theirs, -delta), (theirs, ours, delta))
        for slot in islice(slots.slots_between(one, start - abs(delta), start + _HORIZON), _DATES_TRIED)
    )

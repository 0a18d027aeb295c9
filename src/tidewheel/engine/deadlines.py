"""When a run must next be looked at, should no message about it arrive."""

from tidewheel.engine.run import Run
from tidewheel.engine.timing import GRACE, LEASE, PATROL, as_time, span
from tidewheel.engine.world import number
from tidewheel.model.states import RunState, RunType


def timeout_at(run: Run, started: int) -> int | None:
    timeout = run.layout.graph.timeout
    return None if timeout is None else started + span(timeout)


def slas(run: Run) -> dict[int, int]:
    """By node, the times not yet checked by which tasks should have ended. As on Airflow, for scheduled runs only."""
    if run.head.run_type is not RunType.SCHEDULED:
        return {}
    due, checked = as_time(run.head.slot.run_after), number(run.item, "sla")
    return {node: due + span(sla) for node, sla in run.layout.slas.items() if due + span(sla) > checked}


def fixed_times(run: Run, started: int) -> list[int]:
    return [time for time in (timeout_at(run, started), *slas(run).values()) if time is not None]


def next_due(run: Run, now: int) -> int | None:
    # A run that others hold up, perhaps for days, is looked at less and less often.
    again = now + min(max(now - (number(run.item, "idle") or now), GRACE), PATROL)
    times = [max(debt.lease - LEASE, now) + GRACE for debt in run.debts().values()]
    if run.state is RunState.QUEUED:
        times.append(again)
    elif run.state is RunState.RUNNING:
        plan = run.plan
        plan.pass_time(now)
        times += fixed_times(run, number(run.item, "start"))
        times += [max(record.lease - LEASE + GRACE, now + LEASE) for record in plan.running.values()]
        times += [record.at + GRACE * record.armed for record in plan.waiting.values() if record.at > now]
        if plan.ready or plan.verdicts or plan.ending or not times:
            times.append(again)
    return min(times, default=None)

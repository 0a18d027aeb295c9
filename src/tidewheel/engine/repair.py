"""Looks at a run that has come due, and does whatever lost messages and dead workers have left undone."""

from tidewheel.engine import aftermath, attempts, controls, deadlines, endings, retention, runs, watches
from tidewheel.engine.draft import Draft
from tidewheel.engine.ports import DUE
from tidewheel.engine.records import to_bytes
from tidewheel.engine.run import Debt, Run
from tidewheel.engine.timing import SKEW
from tidewheel.engine.world import number
from tidewheel.model.states import RunState, TaskState

_TRIES = 3
"""A run that changes this often under us has live workers. It stays due, and the next tick tries again."""


def repair(run: Run, dead_before: int = 0) -> None:
    """Workers that took their lease before `dead_before` are known to be gone, though it has not run out."""
    world = run.world
    if "doomed" in run.item:
        retention.erase(run)
        return
    if run.state is RunState.QUEUED:
        runs.start(run)
        controls.make_way(run)
    if run.state is RunState.RUNNING:
        _bury(run, dead_before)
        _check_slas(run)
        limit = deadlines.timeout_at(run, number(run.item, "start"))
        if limit is not None and limit <= world.now():
            seconds = run.layout.graph.timeout
            controls.halt(run, RunState.FAILED, f"It passed its dagrun_timeout of {seconds:g} s.", timed_out=True)
    aftermath.pay(run, list(run.debts()))
    watches.notify(run)

    for _ in range(_TRIES):
        now = world.now()
        ok, item = world.postpone(run.key, run.item, deadlines.next_due(run, now), {"idle": run.item.get("idle", now)})
        run.absorb(item)
        if ok:
            break
    if _has_work(run):
        runs.summon(run)


def _has_work(run: Run) -> bool:
    now = run.world.now()
    if any(debt.lease + SKEW < now for debt in run.debts().values()):
        return True
    if run.state is not RunState.RUNNING:
        return False
    plan = run.plan
    plan.pass_time(now)
    return bool(plan.verdicts or plan.ending or (plan.ready and len(plan.running) < run.layout.lanes))


def _bury(run: Run, dead_before: int) -> None:
    world = run.world
    while run.state is RunState.RUNNING:
        now = world.now()
        running = run.plan.running.items()
        dead = next(
            ((ref, claim) for ref, claim in running if claim.lease + SKEW < now or claim.at < dead_before), None
        )
        if dead is None:
            return
        ref, claim = dead
        ending = endings.conclude(run.layout, run.run_id, ref, claim, endings.LOST, now)
        # The condition is the claim exactly as seen, so a renewal or a finish that comes first wins.
        draft = Draft(run, now)
        draft.put(ref, ending.record)
        for debt in ending.debts:
            draft.owe(debt)
        draft.commit()
        if run.committed(ref) == ending.record:
            obituary = f"\n{endings.loss(claim)}\n".encode()
            attempts.save_log(world, attempts.part_key(run, ref, claim, attempts.LATE_LOG), obituary)
            aftermath.turn_ended(run, ending)


def _check_slas(run: Run) -> None:
    while run.state is RunState.RUNNING:
        draft = Draft(run, run.world.now())
        passed = [node for node, time in deadlines.slas(run).items() if time <= draft.now]
        if not passed:
            return
        done = (TaskState.SUCCESS, TaskState.SKIPPED)
        late = [n for n in passed if any(run.committed(ref).state not in done for ref in run.plan.instances(n))]
        draft.unchanged("sla", "state")
        draft.change["sla"] = draft.now
        if late:
            bits = to_bytes(sum(1 << node for node in late))
            draft.owe(Debt("sla_miss", late=bits))
            if "sla_miss" in run.layout.graph.callbacks:
                draft.owe(Debt("callback", "sla_miss", late=bits))
            # A worker that ends the run drops its due time only if that is unchanged, so it cannot miss these debts.
            draft.change[DUE] = min(number(run.item, DUE), draft.now) - 1
        draft.commit()

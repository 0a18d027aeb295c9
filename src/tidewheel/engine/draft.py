"""One write to a run item, put together piece by piece. Each piece brings the condition that makes it safe."""

from msgspec.structs import replace

from tidewheel.engine.endings import Ending
from tidewheel.engine.ports import DUE, Value
from tidewheel.engine.records import Record, Ref, encode_record, field_of
from tidewheel.engine.run import DEBT, LANE, Debt, Run
from tidewheel.engine.timing import GRACE, LEASE
from tidewheel.engine.world import REVISION, number, pack
from tidewheel.model.graph import CallbackName
from tidewheel.model.states import SETTLED, SUSPENDED, RunState, TaskState

_VERDICTS = 32
_REMOVALS = 48
"""With `_VERDICTS`, keeps a write within `ports.MAX_FIELDS`."""
_FOLD_AT = 8
"""Twice this many fields, a head and a few lanes fit in the 1 KB that one write unit buys."""
_LOOSE_WAITS = 32


class Draft:
    def __init__(self, run: Run, now: int) -> None:
        self.run = run
        self.now = now
        # A clear, mark or cancel since the plan was made voids all of it.
        self.expect: dict[str, Value | None] = {"epoch": run.epoch}
        self.change: dict[str, Value | None] = {}
        self.records: dict[Ref, Record] = {}
        self.judged: list[Ref] = []
        self.debts: dict[str, Debt] = {}

    def __bool__(self) -> bool:
        return bool(self.change)

    def unchanged(self, *names: str) -> None:
        self.expect.update({name: self.run.item.get(name) for name in names})

    def put(self, ref: Ref, record: Record) -> None:
        """Replace a record, if nobody else has."""
        run, name = self.run, field_of(ref)
        before = run.committed(ref)
        self.unchanged(name)
        if name not in run.item:
            # The field could have come, been folded and gone again. That takes two folds, and the second would
            # overwrite this generation's number.
            self.unchanged(f"g{run.generation % 2}")
        self.change[name] = encode_record(record)
        self.records[ref] = record
        if before.state is TaskState.RUNNING and record.token != before.token:
            self.change.setdefault(f"{LANE}{before.lane}", None)

    def assume(self, ref: Ref, record: Record) -> None:
        """Replace a record and plan on from it, so that what follows can go in the same write."""
        self.put(ref, record)
        self.run.plan.learn({ref: record})

    def finish(self, ending: Ending) -> None:
        self.assume(ending.ref, ending.record)
        for debt in ending.debts:
            self.owe(debt)

    def judge(self) -> None:
        """Settle the instances that are not to run, and those that follow from them, as far as one write goes."""
        plan = self.run.plan
        while len(self.judged) < _VERDICTS and (ref := next(iter(plan.verdicts), None)) and ref not in self.records:
            self.assume(ref, overruled(plan.record(ref), plan.verdicts[ref], self.run.epoch))
            self.judged.append(ref)

    def claim(self, ref: Ref, lane: int, token: str) -> None:
        before = self.run.committed(ref)
        if len(self.records) == len(self.judged):
            # A run with a task running is due soon after its lease. This one may have none, and be due much later.
            self.due_by(self.now + GRACE)
        self.unchanged(f"{LANE}{lane}")
        self.change[f"{LANE}{lane}"] = token
        self.put(
            ref,
            Record(
                TaskState.RUNNING,
                turn=before.turn + 1,
                tries=before.tries + (before.state not in SUSPENDED),
                epoch=self.run.epoch,
                cleared_tries=before.cleared_tries,
                at=self.now,
                token=token,
                lane=lane,
                lease=self.now + LEASE,
            ),
        )

    def due_by(self, due: int) -> None:
        self.unchanged(DUE)
        if DUE not in self.run.item or number(self.run.item, DUE) > due:
            self.change[DUE] = due

    def owe(self, debt: Debt) -> None:
        # Named so that debts are paid in the order they were taken on.
        name = f"{DEBT}{self.now:x}{len(self.debts)}{self.run.world.token()}"
        self.debts[name] = debt
        self.change[name] = pack(debt)

    def end(self, state: RunState, alert: bool = True) -> None:
        self.unchanged("state")
        self.change.update(state=state.value, end=self.now)
        callback: CallbackName = "success" if state is RunState.SUCCESS else "failure"
        if callback in self.run.layout.graph.callbacks:
            self.owe(Debt("callback", callback))
        if state is RunState.FAILED and alert:
            self.owe(Debt("run_failed"))
        if self.debts or self.run.debts():
            self.due_by(self.now + GRACE)
        else:
            self.unchanged(DUE)
            self.change[DUE] = None

    def postpone(self, due: int | None) -> None:
        self.unchanged(REVISION)
        self.change[DUE] = due

    def fold(self, lane: int) -> None:
        """Fold if enough has gathered, and remove the fields that the previous fold recorded."""
        run, plan = self.run, self.run.plan
        if len(run.loose) < _FOLD_AT:
            return
        waits_too = len(plan.waiting) > _LOOSE_WAITS
        fresh, spent = {}, []
        for ref, record in run.loose.items():
            held = run.folded.get(ref)
            if held is not None and (held == record.folded() or held.supersedes(record)):
                spent.append(ref)
            elif record.state in SETTLED or (waits_too and record.state is not TaskState.RUNNING):
                fresh[ref] = record.folded()
        # Folds collide, so they are the lowest lane's job. The others step in when it is busy with a slow task.
        leads = all(other.lane >= lane for other in plan.running.values())
        if len(fresh) < (_FOLD_AT if leads else 3 * _FOLD_AT + lane) and len(spent) <= _REMOVALS:
            return
        self.refold(fresh)
        for ref in [ref for ref in spent if ref not in self.records][:_REMOVALS]:
            # By the fold, not the field: a settled field may be of a task that has been cleared, and can be claimed.
            if run.committed(ref).state not in SETTLED:
                self.unchanged(field_of(ref))
            self.change[field_of(ref)] = None

    def refold(self, records: dict[Ref, Record]) -> None:
        run = self.run
        self.unchanged("g0", "g1")
        self.change[f"g{(run.generation + 1) % 2}"] = run.generation + 1
        self.change["fold"] = run.fold.encode(run.folded, records)

    def commit(self, until: int | None = None) -> bool:
        run = self.run
        if "idle" in run.item:
            self.change.setdefault("idle", None)
        ok, item = run.world.write(run.key, self.expect, self.change, until)
        if self.judged and not ok:
            run.replan()
        run.absorb(item)
        return ok


def overruled(record: Record, state: TaskState, epoch: int) -> Record:
    """The record of an instance that is given a state from outside, whatever it was doing."""
    kept = Record(state, record.turn, record.tries, epoch, record.cleared_tries)
    if record.state in SETTLED:
        return replace(kept, length=record.length, void=record.void)
    return replace(kept, void=record.state in (TaskState.NONE, TaskState.RUNNING) and record.turn > 0)

"""What the end of a turn does to its task: success, a skip, a retry, a failure or a wait. Pure."""

import zlib
from typing import NamedTuple

from msgspec.structs import replace

from tidewheel import limits
from tidewheel.engine.layout import Layout
from tidewheel.engine.ports import MAX_DELAY
from tidewheel.engine.records import Record, Ref, to_bytes
from tidewheel.engine.run import Debt
from tidewheel.engine.timing import MINUTE, STARTUP, span
from tidewheel.model.graph import CallbackName, Retry
from tidewheel.model.jobs import RETURN_VALUE, Outcome, Watch
from tidewheel.model.states import TaskState

LOST = Outcome("failed")
"""Stands for the outcome of a turn whose lease ran out."""
_LONGEST_BACKOFF = 24 * 3600
_CALLBACKS: dict[TaskState, CallbackName] = {
    TaskState.SUCCESS: "success",
    TaskState.FAILED: "failure",
    TaskState.UP_FOR_RETRY: "retry",
    TaskState.SKIPPED: "skipped",
}


class Ending(NamedTuple):
    ref: Ref
    claim: Record
    """The running record that this ends."""
    record: Record
    debts: tuple[Debt, ...]
    watches: tuple[Watch, ...]


def loss(record: Record) -> str:
    """What to say of a turn that left no outcome."""
    if record.launched:
        return f"The container did not start within {STARTUP // MINUTE} minutes. ECS gives the reason under its name."
    return "The worker stopped without reporting: it crashed, ran out of memory or lost its connection."


def vetted(layout: Layout, ref: Ref, outcome: Outcome) -> Outcome:
    """Fail a task whose result another is mapped over, if it cannot be."""
    if outcome.status != "success" or ref[0] not in layout.feeders or ref[1] >= 0:
        return outcome
    if outcome.length is None:
        error = "Another task is mapped over this one's result, so it must return a list or a dict."
    elif outcome.length > limits.TASKS_PER_EXPANSION:
        error = (
            f"This task returned {outcome.length:,} items to map over; the limit is {limits.TASKS_PER_EXPANSION:,}. "
            "Return batches instead."
        )
    else:
        return outcome
    return Outcome("failed", error, rendered=outcome.rendered)


def conclude(layout: Layout, run_id: str, ref: Ref, claim: Record, outcome: Outcome, now: int) -> Ending:
    node = layout.nodes[ref[0]]
    record = Record(TaskState.FAILED, claim.turn, claim.tries, claim.epoch, claim.cleared_tries)
    if outcome is LOST:
        record = replace(record, void=True, launched=claim.launched)
    failures = claim.tries - claim.cleared_tries

    def waits(state: TaskState, seconds: float) -> Record:
        delay = max(span(seconds), 0)
        return replace(record, state=state, at=now + delay, armed=delay <= MAX_DELAY)

    if outcome.suspension:
        state = TaskState.DEFERRED if outcome.suspension.deferred else TaskState.UP_FOR_RESCHEDULE
        record = waits(state, outcome.suspension.seconds)
    elif outcome.status == "success":
        length = outcome.length if ref[1] < 0 else int(outcome.xcoms.get(RETURN_VALUE, "null") != "null")
        skips = sum(1 << layout.index[task_id] for task_id in set(outcome.skips) if task_id in layout.index)
        record = replace(
            record, state=TaskState.SUCCESS, length=length if ref[0] in layout.feeders else None, skips=to_bytes(skips)
        )
    elif outcome.status == "skipped":
        record = replace(record, state=TaskState.SKIPPED)
    elif not outcome.final and failures <= node.retry.retries:
        usual = retry_delay(node.retry, failures, f"{run_id}{ref}")
        record = waits(TaskState.UP_FOR_RETRY, usual if outcome.retry_delay is None else outcome.retry_delay)

    debts = []
    if record.state is TaskState.SUCCESS and (node.outlets or outcome.assets):
        debts.append(Debt("assets", ref=ref, record=record))
    if record.state is TaskState.FAILED and outcome.timed_out_waiting:
        debts.append(Debt("sensor_timeout", ref=ref, record=record))
    if (callback := _CALLBACKS.get(record.state)) in node.callbacks:
        debts.append(Debt("callback", callback, ref, record))
    return Ending(ref, claim, record, tuple(debts), outcome.suspension.watches if outcome.suspension else ())


def retry_delay(retry: Retry, failures: int, seed: str) -> float:
    if not retry.backoff:
        return retry.delay
    # As on Airflow, up to as much again is added, so that tasks which failed together do not retry together.
    least = max(retry.delay * retry.backoff ** min(failures - 1, 64), 1)
    jitter = zlib.crc32(f"{seed}{failures}".encode()) / 2**32
    return min(least * (1 + jitter), _LONGEST_BACKOFF if retry.max_delay is None else retry.max_delay)

"""What people are told, and how it tells them to reach the log."""

from collections.abc import Iterable
from shlex import join

from tidewheel import limits
from tidewheel.engine import attempts, history
from tidewheel.engine.messages import Alert
from tidewheel.engine.ports import Channel
from tidewheel.engine.records import Ref, members
from tidewheel.engine.run import Debt, Run
from tidewheel.engine.world import World
from tidewheel.model.graph import Problem
from tidewheel.model.states import TaskState

_LISTED = 10


def send(world: World, alert: Alert) -> None:
    world.send(alert.envelope(Channel.ALERTS))


def log_command(run: Run, ref: Ref | None) -> str:
    words = ["tidewheel", "logs", run.dag_id, run.run_id]
    if ref:
        words += [run.layout.nodes[ref[0]].task_id, *(["--map-index", str(ref[1])] if ref[1] >= 0 else [])]
    return join(words)


def _lines(lines: list[str], count: int) -> list[str]:
    return [*lines, f"...and {count - len(lines):,} more."] if count > len(lines) else lines


def _task_line(run: Run, ref: Ref, said: str | None) -> str:
    return f"{run.label(ref)}: {said or 'failed'}\n    {log_command(run, ref)}"


def run_failed(run: Run) -> Alert:
    failed = [pair for pair in history.instances(run) if pair[1].state is TaskState.FAILED]
    shown = failed[:_LISTED]
    lines = [
        _task_line(run, ref, history.task_view(run, ref, record, attempt).error)
        for (ref, record), attempt in zip(shown, attempts.load(run, shown), strict=True)
    ]
    opening = f"The run {run.run_id} of {run.dag_id} failed. {run.view().reason or ''}".strip()
    text = [opening, *(_lines(lines, len(failed)) or [f"    {log_command(run, None)}"])]
    return Alert("run_failed", f"{run.dag_id} failed", "\n\n".join(text))


def sensor_timeout(run: Run, debt: Debt, cycle: Iterable[str]) -> Alert:
    assert debt.ref
    [attempt] = attempts.load(run, [(debt.ref, debt.record)])
    text = [f"In the run {run.run_id} of {run.dag_id}:", _task_line(run, debt.ref, attempt.error if attempt else None)]
    if path := " -> ".join(cycle):
        text.append(f"These tasks wait for one another, so none can ever end: {path}")
    return Alert("sensor_timeout", f"{run.dag_id}.{run.label(debt.ref)} timed out waiting", "\n\n".join(text))


def sla_miss(run: Run, debt: Debt) -> Alert:
    late = list(members(int.from_bytes(debt.late)))
    lines = [_task_line(run, (node, -1), "not done within its SLA") for node in late[:_LISTED]]
    text = [f"The run {run.run_id} of {run.dag_id} is late.", *_lines(lines, len(late))]
    return Alert("sla_miss", f"{run.dag_id} is late", "\n\n".join(text))


def callback_failed(run: Run, debt: Debt, error: str | None) -> Alert:
    owner = f"{run.dag_id}.{run.label(debt.ref)}" if debt.ref else run.dag_id
    text = f"The {debt.callback or 'on_kill'} callback of {owner} failed in the run {run.run_id}: {error}"
    return Alert("callback_failed", f"A callback of {owner} failed", f"{text}\n    {log_command(run, debt.ref)}")


def broken_files(problems: tuple[Problem, ...]) -> Alert:
    files = sorted({problem.file for problem in problems})
    lines = [f"{each.file}{f':{each.line}' if each.line else ''}: {each.message}" for each in problems[:_LISTED]]
    closing = "Their DAGs keep the last version that loaded.\n    tidewheel dags list-import-errors"
    subject = f"{files[0]} does not load" if len(files) == 1 else f"{len(files)} files do not load"
    return Alert("broken_file", subject, "\n\n".join([*_lines(lines, len(problems)), closing]))


def unmapped(dag_id: str, uri: str, key: str, error: ValueError) -> Alert:
    text = f"The update of {uri} with the partition key {key!r} starts no run of {dag_id}: {error}."
    return Alert("partition", f"{dag_id} cannot map a partition key", f"{text} Correct the key or the mapper.")


def loop(dag_id: str, consequence: str) -> Alert:
    text = (
        f"{dag_id} was about to start at the end of {limits.TRIGGER_DEPTH} runs that each caused the next, which "
        f"looks like a loop. {consequence}\n    {join(['tidewheel', 'dags', 'list-runs', dag_id])}"
    )
    return Alert("loop", f"{dag_id} is in a loop", text)


def paused_by_failures(run: Run, count: int) -> Alert:
    text = (
        f"{run.dag_id} failed {count} times in a row, so it has been paused, as its "
        f"max_consecutive_failed_dag_runs asks.\n    {log_command(run, None)}"
    )
    return Alert("paused", f"{run.dag_id} has been paused", text)


def dead_letter(letter_id: str, cause: str) -> Alert:
    text = f"A message has been set aside as a dead letter, and more may follow. {cause}"
    return Alert(
        "dead_letter", "A message was set aside", f"{text}\n    {join(['tidewheel', 'dlq', 'show', letter_id])}"
    )

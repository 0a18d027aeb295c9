"""Trigger rules. Each depends only on which states have been seen upstream, and on whether any task is still to end."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from tidewheel.model.graph import TriggerRule
from tidewheel.model.states import FAILURES, TaskState


class Signal(Enum):
    WAIT = "wait"
    GO = "go"


Decision = Signal | TaskState
"""To wait, to run, or to settle in this state without running."""
WAIT, GO, SKIP, BLOCK = Signal.WAIT, Signal.GO, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED


class Upstream(NamedTuple):
    states: frozenset[TaskState] = frozenset()
    done: bool = True

    @property
    def succeeded(self) -> bool:
        return TaskState.SUCCESS in self.states

    @property
    def failed(self) -> bool:
        return not self.states.isdisjoint(FAILURES)

    @property
    def skipped(self) -> bool:
        return TaskState.SKIPPED in self.states

    def finally_(self, decision: Decision) -> Decision:
        return decision if self.done else WAIT

    def join(self, other: "Upstream") -> "Upstream":
        return Upstream(self.states | other.states, self.done and other.done)


def _one_success(up: Upstream) -> Decision:
    return GO if up.succeeded else up.finally_(BLOCK if up.failed else SKIP)


_RULES: dict[TriggerRule, Callable[[Upstream], Decision]] = {
    TriggerRule.ALL_SUCCESS: lambda up: BLOCK if up.failed else SKIP if up.skipped else up.finally_(GO),
    TriggerRule.ALL_FAILED: lambda up: SKIP if up.succeeded or up.skipped else up.finally_(GO),
    TriggerRule.ALL_SKIPPED: lambda up: SKIP if up.succeeded or up.failed else up.finally_(GO),
    TriggerRule.ALL_DONE: lambda up: up.finally_(GO),
    TriggerRule.ALL_DONE_SETUP_SUCCESS: lambda up: up.finally_(GO),
    TriggerRule.ALL_DONE_MIN_ONE_SUCCESS: lambda up: SKIP if up.skipped else up.finally_(GO if up.succeeded else BLOCK),
    TriggerRule.ONE_SUCCESS: _one_success,
    TriggerRule.ONE_FAILED: lambda up: GO if up.failed else up.finally_(SKIP),
    TriggerRule.ONE_DONE: lambda up: GO if up.succeeded or TaskState.FAILED in up.states else up.finally_(SKIP),
    TriggerRule.NONE_FAILED: lambda up: BLOCK if up.failed else up.finally_(GO),
    TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS: lambda up: BLOCK if up.failed else up.finally_(_one_success(up)),
    TriggerRule.NONE_SKIPPED: lambda up: SKIP if up.skipped else up.finally_(GO),
}


def decide(rule: TriggerRule, upstream: Upstream, setups: Upstream | None, teardown: bool) -> Decision:
    if rule is TriggerRule.ALWAYS or (upstream.done and not upstream.states):
        return GO
    decision = _RULES[rule](upstream)
    if setups is None:
        return decision
    if teardown:
        # There is something to tear down if any setup succeeded.
        return _one_success(setups) if decision is GO else decision
    needed = _RULES[TriggerRule.ALL_SUCCESS](setups)
    return decision if needed is GO or (needed is WAIT and decision is not GO) else needed

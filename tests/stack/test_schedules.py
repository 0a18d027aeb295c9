"""Catchup and timers, driven by the real rule's function and real delayed messages."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

pytestmark = pytest.mark.stack

CASES = Path(__file__).parents[1] / "cases/dags"
MINUTE = timedelta(minutes=1)
START = datetime(2001, 1, 1, tzinfo=UTC)


def case(name):
    return (CASES / f"{name}.py").read_text().replace(name, f"{name}_ID")


def test_a_dag_from_2001_arrives_paused_with_its_count_and_its_twin_starts_from_now(stack, upload, unique):
    behind, twin = (f"a2_basic_catchup_test{number}_{unique}" for number in (1, 2))
    before = datetime.now(UTC)
    # One run at a time, so that the backlog does not take the workers from the tests that follow.
    slowly = case("a2_basic_catchup_test1").replace("catchup=True", "catchup=True, max_active_runs=1")
    upload(behind=slowly, twin=case("a2_basic_catchup_test2"))
    stack.registered(behind, twin)
    (listed,) = [dag for dag in stack.cli("dags", "list") if dag["dag_id"] == behind]
    assert (
        listed["paused"] and (before - START) // MINUTE <= listed["due_count"] <= (datetime.now(UTC) - START) // MINUTE
    )
    assert stack.service.runs.of(behind) == []

    for dag_id in (behind, twin):
        stack.service.dags.unpause(dag_id)
    stack.until(lambda: stack.ended(behind).logical_date >= START + 2 * MINUTE)
    stack.service.dags.pause(behind)
    runs = stack.service.runs.of(behind, limit=10_000)[::-1]
    assert [run.logical_date for run in runs] == [START + number * MINUTE for number in range(len(runs))]
    assert [run.state for run in runs[:3]] == ["success"] * 3

    assert stack.ended(twin).state == "success"
    assert before - 2 * MINUTE <= stack.service.runs.of(twin)[-1].logical_date <= datetime.now(UTC) - MINUTE

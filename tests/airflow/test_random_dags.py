"""Random DAGs end as they did on real Airflow. `compare_graphs.py` recorded them, and can draw more."""

import json
from pathlib import Path

import pytest
from tests.airflow.compare_graphs import disagreement

CASES = [json.loads(line) for line in Path(__file__).with_name("random_dags.jsonl").read_text().splitlines()]
# docs/airflow.md explains each kind, under "Trigger rules and skipping".
OVERWRITTEN = ("skipped", "upstream_failed")
KNOWN = {
    "2": {
        "seed_38": dict.fromkeys(("t4", "t7", "t8[0]", "t8[1]"), OVERWRITTEN),
        "seed_124": {"t4": OVERWRITTEN},
        # Airflow skipped only the first instance.
        "seed_44": {"t1[1]": ("success", "skipped"), "t1[2]": ("failed", "skipped")},
        # Airflow tried to expand before the list's task had ended.
        "seed_159": {"t2": ("upstream_failed", "skipped"), "t3": ("success", "skipped")},
    },
    "3": {
        "seed_104": {"t5": OVERWRITTEN},
        "seed_116": {"t2": OVERWRITTEN},
        # Airflow tried to expand before the list's task had ended.
        "seed_16": {"run": ("failed", "success"), "t7": ("upstream_failed", "skipped")},
        # One failure reaches the task by two routes, as a skip and as a failure.
        "seed_123": {"t7": ("skipped", "upstream_failed")},
    },
}


@pytest.mark.parametrize("version", KNOWN)
def test_only_the_known_differences_remain(version):
    cases = [case for case in CASES if case["airflow"].startswith(version)]
    assert {case["dag_id"]: found for case in cases if (found := disagreement(case))} == KNOWN[version]

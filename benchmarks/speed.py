"""The reference workloads beside the peers, one system at a time on the same machine."""

from collections.abc import Iterator
from functools import partial

from benchmarks import peers, targets
from benchmarks.figures import Figure
from benchmarks.workloads import FILES, WORKLOADS, typical


def ours(target: targets.Target) -> dict[str, float]:
    target.publish(FILES)
    return {each.name: typical(partial(target.seconds_for, each.dag_id, each.runs)) for each in WORKLOADS}


def measure() -> Iterator[Figure]:
    for title, start, peer in (
        ("Emulated stack against tuned Airflow 3", targets.emulated, peers.airflow),
        ("Embedded against Prefect 3", targets.embedded, peers.prefect),
    ):
        with start() as target:
            mine = ours(target)
        for name, theirs in peer().items():
            yield Figure(f"{title}: {name}", theirs / mine[name], "x", f"{mine[name]:.3f} s against {theirs:.2f} s")

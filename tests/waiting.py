"""What the tests of sensors and of providers share."""

import textwrap
from datetime import UTC, datetime, timedelta

import pytest

from tidewheel import DAG
from tidewheel.testing import Sandbox

START = datetime(2026, 3, 2, 9, tzinfo=UTC)
"""A Monday."""


class Bench(Sandbox):
    def alone(self, make, **options):
        """Run a DAG of what `make` creates, and set `took` to its length in virtual seconds."""
        with DAG(f"dag{len(self._graphs)}", schedule=None, **options) as dag:
            make()
        run = self.run(dag, within=timedelta(days=60))
        self.took = round((run.end_date - run.start_date).total_seconds())
        return run

    def finish(self, run):
        """Go on with a run that has been reopened, and return its state."""
        assert self._turn_until(lambda: self.service.runs.is_over(run.dag_id, run.run_id), timedelta(days=1))
        return self.service.runs.get(run.dag_id, run.run_id).state

    def connect(self, conn_id, value):
        self.vault.set("connection", conn_id, value)

    @property
    def elapsed(self):
        return (self.now - START).total_seconds()


@pytest.fixture
def bench():
    with Bench() as made:
        made.now = START
        yield made


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    return folder

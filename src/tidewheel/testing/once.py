"""`dag.test()`."""

import re
import weakref
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.authoring.dag import DAG
from tidewheel.cli.files import read_entries
from tidewheel.errors import BadInput
from tidewheel.testing.results import FinishedRun
from tidewheel.testing.sandbox import Sandbox


def run_once(
    dag: DAG,
    execution_date: datetime | None = None,
    run_conf: Mapping[str, Any] | None = None,
    conn_file_path: str | None = None,
    variable_file_path: str | None = None,
    use_executor: bool = False,
    mark_success_pattern: str | re.Pattern[str] | None = None,
    *,
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
) -> FinishedRun:
    """Takes the arguments of Airflow 2 and 3. Within a fixture's sandbox, it has that one's Variables."""
    sandbox = Sandbox(vault=runtime.vault())
    if run_after:
        sandbox.now = run_after
    try:
        for secrets, path in ((sandbox.connections, conn_file_path), (sandbox.variables, variable_file_path)):
            if path and (refused := secrets.import_(read_entries(Path(path)), overwrite=True).refused):
                raise BadInput(" ".join(refused.values()))
        sandbox.add(dag, succeed=mark_success_pattern)
        run = sandbox.run(dag.dag_id, logical_date=logical_date or execution_date or sandbox.now, conf=run_conf)
    except BaseException:
        sandbox.close()
        raise
    weakref.finalize(run, sandbox.close)
    print(f"{dag.dag_id} ended as {run.state}.")
    return run

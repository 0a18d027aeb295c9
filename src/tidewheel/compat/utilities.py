"""Airflow's small classes that have nothing to do with the scheduler."""

import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

from tidewheel.authoring.connections import BaseHook
from tidewheel.authoring.exceptions import AirflowTaskTimeout


class SubprocessResult(NamedTuple):
    exit_code: int
    output: str


class SubprocessHook(BaseHook):
    def run_command(
        self,
        command: Sequence[str],
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | None = None,
    ) -> SubprocessResult:
        """Logs the output, and keeps its last line."""
        line = ""
        merged: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            command, env=env, cwd=cwd, encoding=output_encoding, errors="backslashreplace", **merged
        ) as process:
            try:
                for line in process.stdout or ():
                    print(line.rstrip(), flush=True)
            except BaseException:
                process.kill()
                raise
        return SubprocessResult(process.returncode, line.rstrip())

    def send_sigterm(self) -> None:
        """Nothing is left to stop: `run_command` ends its process when it is interrupted."""


@contextmanager
def timeout(seconds: float = 1, error_message: str = "Timeout") -> Iterator[None]:
    """Shares its one timer with `execution_timeout`, which goes on afterwards."""

    def expire(*_: object) -> None:
        raise AirflowTaskTimeout(error_message)

    began, (left, _) = time.monotonic(), signal.getitimer(signal.ITIMER_REAL)
    if 0 < left <= seconds:
        yield
        return
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left and max(left - (time.monotonic() - began), 1e-6))
        signal.signal(signal.SIGALRM, handler)


class _Stats:
    """As on an Airflow without StatsD, what is counted or timed goes nowhere."""

    def _drop(self, *args: Any, **kwargs: Any) -> Self:
        return self

    incr = decr = gauge = timing = timer = start = stop = __enter__ = _drop

    def __exit__(self, *_: object) -> None: ...


Stats = _Stats()


class LineageEntity(SimpleNamespace):
    """A file or table in `inlets` or `outlets`. It starts no DAG."""

    def __init__(self, url: str | None = None, **fields: Any) -> None:
        super().__init__(url=url, **fields)


def get_parsing_context() -> SimpleNamespace:
    """One load of a file serves all of its DAGs, so none is singled out."""
    return SimpleNamespace(dag_id=None, task_id=None)

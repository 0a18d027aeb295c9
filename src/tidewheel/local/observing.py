"""A runner that lets someone look on while jobs execute."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tidewheel.model.jobs import Code, Host, Job, Monitor, Outcome, Parsed, Runner, Session

Onlooker = Callable[[Session, Job, Host, Monitor], Outcome]
"""Executes the job in the session, and does what it likes around that."""


class Observed:
    def __init__(self, runner: Runner, onlooker: Onlooker) -> None:
        self._runner, self._onlooker = runner, onlooker

    def parse(self, bundle: str, previous: Code | None) -> Parsed:
        return self._runner.parse(bundle, previous)

    @contextmanager
    def session(self) -> Iterator[Session]:
        with self._runner.session() as session:
            yield _ObservedSession(session, self._onlooker)


class _ObservedSession:
    def __init__(self, session: Session, onlooker: Onlooker) -> None:
        self._session, self._onlooker = session, onlooker

    def execute(self, job: Job, host: Host, monitor: Monitor) -> Outcome:
        return self._onlooker(self._session, job, host, monitor)

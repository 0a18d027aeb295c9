"""The engine's door for whatever runs user code."""

from tidewheel.engine import keys, publishing
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Publish, Work
from tidewheel.engine.run import Run
from tidewheel.engine.visit import Visit
from tidewheel.model.jobs import Runner, Source

_REMEMBERED = 8


class Worker:
    """Handles one message at a time."""

    def __init__(self, engine: Engine, runner: Runner, source: Source) -> None:
        self._world, self._runner, self._source = engine.world, runner, source
        self.retiring = False
        """Set from another thread: finish the task in hand, and leave its successors to the next worker."""
        self._recent: dict[tuple[str, str], Run] = {}
        """Planning a large run afresh for each message would cost more than its tasks."""

    def handle(self, message: Work | Publish, deadline: int | None = None) -> None:
        """`deadline` is when the platform will end this worker."""
        if isinstance(message, Publish):
            publishing.publish(self._world, self._runner, self._source, message)
            return
        ids = message.dag_id, message.run_id
        # Taken out, and put back only after a clean visit: one that is cut short may leave assumptions in the plan.
        run = self._recent.pop(ids, None)
        item = self._world.get(keys.run(*ids))
        if not item:
            return
        if run is None:
            run = Run(self._world, *ids, item)
        run.absorb(item)
        if run.state.ended and not run.debts():
            return
        with self._runner.session() as session:
            Visit(run, message, session, deadline, lambda: self.retiring).run()
        self._recent[ids] = run
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]

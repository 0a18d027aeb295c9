"""The engine's door for whatever runs user code."""

from tidewheel.engine import containers, keys, publishing
from tidewheel.engine.containers import Launcher
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Adopt, Publish, Work
from tidewheel.engine.performing import Performer
from tidewheel.engine.run import Run
from tidewheel.engine.timing import LEASE
from tidewheel.engine.visit import FIRST_WAVE, Visit
from tidewheel.model.jobs import Runner, Source

_REMEMBERED = 8


class Worker:
    """Handles one message at a time."""

    def __init__(self, engine: Engine, runner: Runner, source: Source, launcher: Launcher | None = None) -> None:
        """Without a launcher, tasks that ask for a container run here."""
        self._world, self._runner, self._source, self._launcher = engine.world, runner, source, launcher
        self.first_wave = FIRST_WAVE
        """How many more workers to wake at once for a fan-out. Where they share cores, more would only load more."""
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
        if "head" not in item:
            return
        if run is None or run.item["head"] != item["head"]:
            run = Run(self._world, *ids, item)
        run.absorb(item)
        if run.state.ended and not run.debts():
            return
        with self._runner.session() as session:
            performer = Performer(run, session, deadline, self._launcher)
            Visit(run, message, performer, lambda: self.retiring, self.first_wave).run()
        self._recent[ids] = run
        if len(self._recent) > _REMEMBERED:
            del self._recent[next(iter(self._recent))]

    def adopt(self, message: Adopt) -> None:
        """All that a container does: run the one turn it was launched for, and leave what follows to functions."""
        world = self._world
        run = world.retry(lambda: Run.find(world, message.dag_id, message.run_id), world.now() + LEASE)
        if run and containers.adopt(run, message):
            with self._runner.session() as session:
                performer = Performer(run, session, None, None)
                ending = performer.turn(message.task, message.before, lambda: None)
                Visit(run, Work(run.dag_id, run.run_id, wave=2), performer, lambda: True).run(ending)

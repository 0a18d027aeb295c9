"""Containers, which may be refused, start late, start twice or never start."""

from tidewheel.engine.timing import MINUTE, SECOND
from tidewheel.errors import TidewheelError


class Fargate:
    def __init__(self, kernel, entry_point):
        self.kernel, self._entry_point = kernel, entry_point
        self.launched = {}

    def launch(self, message, size):
        if self.kernel.chance(self.kernel.faults.drop / 4):
            raise TidewheelError("There is no capacity.")
        return self.kernel.call("launch", lambda: self._run_task(message), writes=True)

    def _run_task(self, message):
        kernel, faults = self.kernel, self.kernel.faults
        if message.token not in self.launched:
            self.launched[message.token] = f"task/{len(self.launched)}"
            for _ in range(0 if kernel.chance(faults.drop) else 1 + kernel.chance(faults.repeat)):
                longest = kernel.rng.choice([10, 12 * MINUTE]) if kernel.chance(faults.delay) else 100 * SECOND
                kernel.spawn(lambda: self._entry_point(message), delay=kernel.rng.randint(0, longest))
        return self.launched[message.token]

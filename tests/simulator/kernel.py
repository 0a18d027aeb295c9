"""Virtual time, and processes that yield at every port call so that the seed decides how they interleave."""

import heapq
import itertools
import random
from dataclasses import dataclass

from greenlet import greenlet

from tidewheel.errors import Unavailable


class Killed(BaseException):
    """The process is gone. Nothing that it does from here reaches a port."""


@dataclass(frozen=True)
class Faults:
    """The chance of each, for one port call or one message."""

    kill: float = 0
    stall: float = 0
    """The process freezes, for up to three leases."""
    hiccup: float = 0
    """The process pauses for long enough that others get several calls in."""
    echo: float = 0
    """A write is followed by messages about its item, as if old ones had come late."""
    throttle: float = 0
    lose_reply: float = 0
    land_late: float = 0
    """The caller is told nothing, and the write lands some time afterwards."""
    drop: float = 0
    repeat: float = 0
    delay: float = 0
    stale_index: float = 0
    miss_tick: float = 0
    crowded: float = 0
    """Other functions have used up the account's quota, so an invocation is throttled."""
    skew: int = 0
    """The most that one machine's clock is off, in milliseconds."""

    @classmethod
    def drawn(cls, rng):
        """Some kinds and not others, since a fault that is always on can hide the effect of another."""
        calls = dict.fromkeys(("kill", "stall", "land_late"), 0.01) | {"throttle": 0.05, "lose_reply": 0.08}
        others = dict.fromkeys(("drop", "repeat", "delay", "stale_index", "miss_tick", "crowded"), 0.3)
        chances = {name: rng.random() * most for name, most in (calls | others).items() if rng.random() < 0.6}
        chances |= {"hiccup": rng.choice([0, 0.1, 0.3]), "echo": rng.choice([0, 0.1, 0.3])}
        chances |= {"stall": 0.04} if rng.random() < 0.1 else {}
        return cls(**chances, skew=rng.choice([0, 2000]))


class Kernel:
    def __init__(self, seed, start):
        self.rng = random.Random(seed)
        self.now = start
        self.faults = Faults()
        self.latency = lambda name: int(self.rng.random() * 5)
        self.calls = 0
        self.crash_at = None
        """Kill whoever reaches this crash point. Call n has the points 2n, before it, and 2n + 1, after it."""
        self.crashed = False
        self.outage_until = 0
        self._agenda = []
        self._order = itertools.count()
        self._main = greenlet.getcurrent()

    @property
    def in_process(self):
        return greenlet.getcurrent() is not self._main

    def chance(self, probability):
        return probability > 0 and self.rng.random() < probability

    def after(self, delay, action):
        heapq.heappush(self._agenda, (self.now + delay, next(self._order), action))

    def spawn(self, function, done=lambda error: None, delay=0):
        """`done` is told of the kill or the unanswered call that ended the process, or None."""

        def body():
            try:
                function()
            except (Killed, Unavailable) as error:
                done(error)
            else:
                done(None)

        self.after(delay, lambda: greenlet(body, self._main).switch())

    def run(self, duration, until=lambda: False):
        end = self.now + duration
        while self._agenda and self._agenda[0][0] <= end:
            self.now, _, action = heapq.heappop(self._agenda)
            action()
            if until():
                return True
        self.now = end
        return until()

    def wait(self, milliseconds):
        if self.in_process:
            self.after(milliseconds, greenlet.getcurrent().switch)
            self._main.switch()

    def call(self, name, action, *, writes=False):
        """Outside a process, as when a test looks at the state, a call is instant and cannot fail."""
        if not self.in_process:
            return action()
        faults, number = self.faults, self.calls
        self.calls += 1
        self.hazard(name, 2 * number)
        if self.now < self.outage_until or self.chance(faults.throttle):
            raise Unavailable(name)
        if writes and self.chance(faults.land_late):
            self.after(self.rng.randint(1, 3000), action)
            raise Unavailable(name)
        result = action()
        self.hazard(name, 2 * number + 1)
        if writes and self.chance(faults.lose_reply):
            if self.chance(0.5):
                raise Unavailable(name)
            # The SDK tries again by itself, and its second answer is the one that we get.
            self.wait(self.rng.randint(1, 200))
            result = action()
        return result

    def hazard(self, name, point=-1):
        process = greenlet.getcurrent()
        if getattr(process, "killed", False) or point == self.crash_at or self.chance(self.faults.kill):
            process.killed = self.crashed = True
            raise Killed
        if self.chance(self.faults.stall):
            self.wait(self.rng.randint(1000, 180_000))
        else:
            self.wait(round(1000 ** self.rng.random()) if self.chance(self.faults.hiccup) else self.latency(name))

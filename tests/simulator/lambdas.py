"""Lambda behind its queues, as AWS documents it: a slow ramp, a cap for each queue, one quota for the account."""

from collections import Counter, deque
from dataclasses import dataclass

from tidewheel.engine.ports import Channel
from tidewheel.engine.timing import MINUTE, SECOND
from tidewheel.errors import Unavailable

TIME_LIMIT = 15 * MINUTE
_HIDDEN_FOR = {Channel.CONTROL: 6 * MINUTE, Channel.WORK: 16 * MINUTE, Channel.POLLS: 16 * MINUTE}
_BATCH = {Channel.CONTROL: 10, Channel.WORK: 1, Channel.POLLS: 1}
_FIRST_POLLERS = 5
_RAMP_STEP = 200
"""A mapping adds 300 invocations a minute."""


@dataclass(frozen=True)
class Account:
    """By default, the default stack in a new account."""

    concurrency: int = 5
    poll_concurrency: int = 2
    router_concurrency: int = 2
    quota: int = 10
    burst: bool = False


ROOMY = Account(concurrency=700, poll_concurrency=200, router_concurrency=50, quota=1000)


class Mapping:
    """Moves one queue's messages to a function."""

    def __init__(self, lambdas, channel, cap):
        self.lambdas, self.kernel, self.channel, self.cap = lambdas, lambdas.kernel, channel, cap
        self.backlog = deque()
        self.busy, self.reach = 0, min(cap, _FIRST_POLLERS)
        self._ramping, self._last_used = False, 0

    def arrive(self, body, receives=0):
        if not self.busy and self.kernel.now - self._last_used > MINUTE:
            self.reach = min(self.cap, _FIRST_POLLERS)
        self.backlog.append((body, receives + 1))
        self._poll()

    def _poll(self):
        while self.backlog and self.busy < self.reach:
            batch = [self.backlog.popleft() for _ in range(min(_BATCH[self.channel], len(self.backlog)))]
            self.busy += 1
            self._invoke(batch)
        if self.backlog and self.reach < self.cap and not self._ramping:
            self._ramping = True
            self.kernel.after(_RAMP_STEP, self._widen)

    def _widen(self):
        self._ramping, self.reach = False, self.reach + 1
        self._poll()

    def _invoke(self, batch):
        def handle(serve):
            for message in list(batch):
                try:
                    serve(message[0])
                except Unavailable:
                    self.kernel.after(min(2 ** message[1], 900) * SECOND, lambda m=message: self.arrive(*m))

        def done(error):
            # Of a batch that was throttled or killed, every message comes back.
            for message in batch if error else ():
                self.kernel.after(_HIDDEN_FOR[self.channel], lambda m=message: self.arrive(*m))
            self.busy, self._last_used = self.busy - 1, self.kernel.now
            self._poll()

        self.lambdas.invoke("router" if self.channel is Channel.CONTROL else "worker", handle, done)


class Lambdas:
    def __init__(self, kernel, account, boot):
        """`boot(function)` gives what a new instance of that function calls with each message."""
        self.kernel, self.account, self._boot = kernel, account, boot
        caps = account.router_concurrency, account.concurrency, account.poll_concurrency
        self.mappings = {channel: Mapping(self, channel, cap) for channel, cap in zip(_BATCH, caps, strict=True)}
        self.running = 0
        self.invocations, self.milliseconds, self.throttles = Counter(), Counter(), 0
        self._warm = {"scheduler": [], "router": [], "worker": []}

    def chill(self):
        """The next invocations are cold starts."""
        for instances in self._warm.values():
            instances.clear()

    def invoke(self, function, handle, done=lambda error: None):
        kernel, warm, began = self.kernel, self._warm[function], self.kernel.now
        if self.running >= self.account.quota or kernel.chance(kernel.faults.crowded):
            self.throttles += 1
            kernel.after(0, lambda: done(Unavailable("throttled")))
            return
        self.running += 1
        self.invocations[function] += 1
        delay = 0 if warm else kernel.latency("cold start")
        serve = warm.pop(kernel.rng.randrange(len(warm))) if warm else self._boot(function)

        def ended(error):
            self.running -= 1
            self.milliseconds[function] += kernel.now - began
            if not error or isinstance(error, Exception):
                warm.append(serve)
            done(error)

        kernel.spawn(lambda: handle(serve), ended, delay)

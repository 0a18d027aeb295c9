"""The embedded adapters, reached through the kernel's faults and held to AWS's limits."""

import string
from collections import Counter

from tidewheel.engine.ports import MAX_DELAY, MAX_FIELDS
from tidewheel.errors import Unavailable
from tidewheel.local.store import SqliteStore

ITEM_BYTES = 400 * 1024


def size_of(key, item):
    """As DynamoDB counts it."""
    values = (len(v) if isinstance(v, bytes) else 9 if isinstance(v, int) else len(v.encode()) for v in item.values())
    return len(key.partition) + len(key.sort) + 4 + sum(map(len, item)) + sum(values)


class Store:
    def __init__(self, kernel):
        self.kernel, self.real = kernel, SqliteStore(":memory:")
        self.observers = []
        self.weaken = lambda key, expect: expect
        self.units = Counter()
        self._index = []

    def get(self, key):
        self.units["read"] += 1
        return self.kernel.call("get", lambda: self.real.get(key))

    def get_many(self, keys):
        self.units["read"] += len(keys)
        return self.kernel.call("get", lambda: self.real.get_many(keys))

    def query(self, *args):
        self.units["read"] += 1
        return self.kernel.call("query", lambda: self.real.query(*args))

    def delete(self, key):
        self.units["write"] += 1
        self.kernel.call("write", lambda: self.real.delete(key), writes=True)

    def write(self, key, expect, change):
        assert len(expect) + len(change) <= MAX_FIELDS
        expect, change = dict(self.weaken(key, expect)), dict(change)

        def write():
            before = self.real.get(key)
            written = self.real.write(key, expect, change)
            size = max(size_of(key, before), size_of(key, written.item))
            assert size <= ITEM_BYTES
            dues = before.get("due"), written.item.get("due")
            self.units["write"] += -(-size // 1024) + (
                sum(due is not None for due in dues) if dues[0] != dues[1] else 0
            )
            if written.ok:
                for observer in self.observers:
                    observer(key, before, written.item)
            return written

        return self.kernel.call("write", write, writes=True)

    def due(self, until):
        if not self.kernel.chance(self.kernel.faults.stale_index):
            self._index = self.kernel.call("query", lambda: self.real.due(until))
        return list(self._index)


class Blobs:
    def __init__(self, kernel):
        self.kernel, self.data = kernel, {}

    def get(self, name):
        return self.kernel.call("blob", lambda: self.data.get(name))

    def put(self, name, data):
        self.kernel.call("blob", lambda: self.data.update({name: data}), writes=True)

    def clear(self, folder):
        for name in [name for name in self.data if name.startswith(f"{folder}/")]:
            self.kernel.call("blob", lambda name=name: self.data.pop(name, None), writes=True)


class Queue:
    def __init__(self, kernel, deliver):
        self.kernel, self.deliver = kernel, deliver
        self.sent = Counter()

    def send(self, envelopes):
        kernel, faults = self.kernel, self.kernel.faults
        partial = len(envelopes) > 1 and kernel.chance(faults.throttle)
        kernel.call("send", lambda: [self._post(each) for each in envelopes[:: 2 if partial else 1]], writes=True)
        if partial:
            raise Unavailable("part of a batch")

    def _post(self, envelope):
        kernel, faults = self.kernel, self.kernel.faults
        assert 0 <= envelope.delay <= MAX_DELAY
        self.sent[envelope.channel] += 1
        # Nothing replaces an alert once the topic has taken it, so those are not dropped.
        if envelope.channel != "alerts" and kernel.chance(faults.drop):
            return
        for _ in range(1 + kernel.chance(faults.repeat)):
            late = kernel.rng.choice([50, 5000, 300_000]) if kernel.chance(faults.delay) else 0
            delay = envelope.delay + kernel.latency("deliver") + kernel.rng.randint(0, late)
            kernel.after(delay, lambda: self.deliver(envelope))


class Clock:
    def __init__(self, kernel):
        self.kernel = kernel
        self._offset = kernel.rng.uniform(-1, 1)

    def now(self):
        return self.kernel.now + int(self._offset * self.kernel.faults.skew)

    def sleep(self, milliseconds):
        assert milliseconds <= 2000, "a worker was held to wait"
        self.kernel.wait(milliseconds)

    def token(self):
        return "".join(self.kernel.rng.choices(string.ascii_letters, k=8))

"""The supervisor's handle on one forked process."""

import os
import select
import signal
import socket
import threading
import time
from collections.abc import Iterator

from tidewheel.runner import marks, wire

PATIENCE = 20.0
"""Seconds for which a child may leave us waiting in the middle of a message."""


class Process:
    """A process that obeys orders. Any of them can be told to fork, so zygote, loader and task are all one of these."""

    def __init__(self, channel: socket.socket, serials: Iterator[int]) -> None:
        channel.settimeout(PATIENCE)
        self.channel = channel
        self._serials = serials
        self._lock = threading.Lock()

    def order(self, order: wire.Order, *descriptors: int) -> None:
        """An order to a process that has died is dropped: whoever waits for the result learns of the death."""
        with self._lock:
            try:
                wire.send(self.channel, order, descriptors)
            except (ConnectionError, TimeoutError):
                return

    def fork(self) -> "Child":
        """Ask for a fork, without waiting for it."""
        return Child(self, self._serials)

    def listening(self) -> bool:
        """Whether this process, which should be idle, still waits for orders."""
        poll = select.poll()
        poll.register(self.channel, select.POLLIN)
        return not poll.poll(0)


class Child(Process):
    def __init__(self, parent: Process, serials: Iterator[int]) -> None:
        # The far end stays open here until the child has it: macOS may discard a socket that is only in flight.
        channel, self._far_end = socket.socketpair()
        super().__init__(channel, serials)
        mark = next(serials)
        self._marks = range(mark, mark + 1)
        self.pid: int | None = None
        self._born = time.monotonic()
        output, far_output = os.pipe()
        status, far_status = os.pipe()
        os.set_blocking(output, False)
        self.output = open(output, "rb", buffering=0)  # noqa: SIM115
        self.status = open(status, "rb", buffering=0)  # noqa: SIM115
        """Carries the process id, and later the exit status. It ends early if the parent dies."""
        try:
            parent.order(wire.Fork(mark), self._far_end.fileno(), far_output, far_status)
        finally:
            os.close(far_output)
            os.close(far_status)

    def read_status(self) -> int | None:
        data = self.status.read(wire.NUMBER.size)
        self._far_end.close()
        return wire.NUMBER.unpack(data)[0] if data else None

    def terminate(self) -> None:
        if self.pid is not None:
            marks.signal_group(self.pid, signal.SIGTERM)

    def kill(self) -> None:
        """End the process and all that it started. One that was given no order ends when its socket closes."""
        if self.pid is not None:
            marks.signal_group(self.pid, signal.SIGKILL)
            marks.kill_marked(self._marks, {self.pid}, self.pid if time.monotonic() - self._born < 1 else None)
            self.pid = None

    def close(self) -> None:
        self.kill()
        for end in (self.channel, self._far_end, self.output, self.status):
            end.close()

"""The loop that every child runs: obey orders until the supervisor hangs up."""

import faulthandler
import gc
import os
import select
import signal
import socket
import time
import traceback
from contextlib import suppress
from typing import NoReturn

import msgspec

from tidewheel.runner import cache, marks, wire
from tidewheel.runner.child import warming
from tidewheel.runner.child.link import Link
from tidewheel.runner.child.work import Work, prepare

_WINDING_UP = 0.2


class Brood:
    """A process's forks. It tells the supervisor how each one ends, since only a parent can learn that."""

    def __init__(self) -> None:
        self._status_pipes: dict[int, int] = {}
        self._woken, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._previous_wake = signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        self._previous_handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        gc.freeze()  # Or a fork's first collection would touch, and so copy, every page.

    def fork(self, mark: int, channel: int, output: int, status: int) -> bool:
        """True in the new process."""
        try:
            pid = os.fork()
        except OSError as error:
            os.write(output, f"No process could be started: {error}\n".encode())
            os.close(status)
        else:
            if pid == 0:
                self._leave(mark, output, status)
                return True
            # Both sides set the group, so that it exists before either the supervisor or user code relies on it.
            with suppress(OSError):
                os.setpgid(pid, pid)
            self._status_pipes[pid] = status
            _tell(status, pid)
        os.close(channel)
        os.close(output)
        return False

    def wait_for(self, channel: socket.socket) -> None:
        poll = select.poll()
        poll.register(channel, select.POLLIN)
        poll.register(self._woken, select.POLLIN)
        while any(descriptor == self._woken for descriptor, _ in poll.poll()):
            os.read(self._woken, 4096)
            self._reap()

    def end(self, patience: float) -> None:
        """Kill the forks, once those that have forks of their own have had time to do the same."""
        deadline = time.monotonic() + patience
        while self._status_pipes and time.monotonic() < deadline:
            time.sleep(0.005)
            self._reap()
        for pid in self._status_pipes:
            marks.signal_group(pid, signal.SIGKILL)

    def _leave(self, mark: int, output: int, status: int) -> None:
        os.setpgid(0, 0)
        marks.wear(mark)
        signal.set_wakeup_fd(self._previous_wake)
        signal.signal(signal.SIGCHLD, self._previous_handler)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for descriptor in (output, status, self._woken, self._wake, *self._status_pipes.values()):
            os.close(descriptor)

    def _reap(self) -> None:
        for pid in list(self._status_pipes):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                marks.signal_group(pid, signal.SIGKILL)
                pipe = self._status_pipes.pop(pid)
                _tell(pipe, os.waitstatus_to_exitcode(status))
                os.close(pipe)


def _tell(pipe: int, number: int) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, wire.NUMBER.pack(number))


def main(descriptor: int) -> NoReturn:
    zygote, channel = os.getpid(), socket.socket(fileno=descriptor)
    status, adopted = 0, None
    try:
        os.set_inheritable(descriptor, False)
        faulthandler.enable(2)
        faulthandler.register(signal.SIGURG, 2, all_threads=False)
        prepare()
        gc.freeze()
        gc.enable()
        with suppress(EOFError, ConnectionError):
            adopted = msgspec.json.decode(wire.receive(channel)[0], type=wire.Adopt)
        _serve(channel)
    except BaseException as error:
        status = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1
        traceback.print_exc()
    finally:
        if os.getpid() == zygote and adopted:
            marks.kill_marked(range(adopted.family, adopted.family + marks.FAMILY), {zygote})
            cache.remove(adopted.scratch)
        os._exit(status)


def _serve(channel: socket.socket) -> None:
    work = Work()
    brood = None
    while True:
        if brood is not None:
            brood.wait_for(channel)
        try:
            body, descriptors = wire.receive(channel)
        except (EOFError, ConnectionError):
            break
        order = wire.ORDERS.decode(body)
        if isinstance(order, wire.Fork):
            brood = brood or Brood()
            if brood.fork(order.mark, *descriptors):
                channel.close()
                os.set_inheritable(descriptors[0], False)
                channel, brood = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, descriptors[0]), None
                channel.settimeout(None)
                warming.reseed()
        else:
            work.obey(order, Link(channel))
    if brood is not None:
        brood.end(0 if work.has_loaded else _WINDING_UP)

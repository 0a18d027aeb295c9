"""Lets a function in another Python use the task's Variables and Connections, if it can import Tidewheel."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Client, Listener
from typing import Any

from tidewheel.authoring import runtime
from tidewheel.errors import TidewheelError
from tidewheel.model.jobs import SecretKind


@contextmanager
def offer(folder: str) -> Iterator[None]:
    """In the task's process. Only its own user can enter the folder."""
    vault = runtime.vault()

    def serve(listener: Listener) -> None:
        while True:
            with suppress(EOFError, ConnectionError), listener.accept() as line:
                if (request := line.recv()) is None:
                    return
                name, arguments = request
                try:
                    line.send((runtime.mask if name == "mask" else getattr(vault, name))(*arguments))
                except TidewheelError as error:
                    line.send(error)

    with Listener(_address(folder)) as listener:
        server = threading.Thread(target=serve, args=(listener,), daemon=True)
        server.start()
        try:
            yield
        finally:
            with Client(_address(folder)) as line:
                line.send(None)
            server.join()


class Borrowed:
    """In the other Python."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        runtime.bind(self, lambda text: self._ask("mask", text))

    def get(self, kind: SecretKind, name: str) -> str | None:
        value: str | None = self._ask("get", kind, name)
        return value

    def set(self, kind: SecretKind, name: str, value: str | None) -> None:
        self._ask("set", kind, name, value)

    def names(self, kind: SecretKind) -> Sequence[str]:
        return list(self._ask("names", kind))

    def _ask(self, name: str, *arguments: object) -> Any:
        with Client(_address(self._folder)) as line:
            line.send((name, arguments))
            if isinstance(answer := line.recv(), TidewheelError):
                raise answer
            return answer


def _address(folder: str) -> str:
    return os.path.join(folder, "v")

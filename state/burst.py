"""Delivers urgent hints by invoking the worker, since Lambda adds only five readers of a queue each second."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from tidewheel.engine.ports import Envelope, Queue
from tidewheel.errors import TidewheelError
from tidewheel.state.clients import CONNECTIONS, Clients

VARIABLE = "TIDEWHEEL_BURST"
"""Set on the worker of a stack that has the `burst` option."""


class BurstQueue:
    def __init__(self, queue: Queue, clients: Clients, worker: str) -> None:
        self._queue = queue
        self._clients = clients
        self._worker = worker

    def send(self, envelopes: Sequence[Envelope]) -> None:
        refused = Event()

        def invoked(envelope: Envelope) -> bool:
            # The sender has a lease to keep, so after one failure it does not wait for more.
            if not envelope.urgent or envelope.delay or refused.is_set():
                return False
            try:
                self._clients.call(
                    "lambda", "invoke", FunctionName=self._worker, InvocationType="Event", Payload=envelope.body
                )
            except TidewheelError:
                refused.set()
                return False
            return True

        if any(envelope.urgent for envelope in envelopes):
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                gone = list(pool.map(invoked, envelopes))
            envelopes = [envelope for envelope, done in zip(envelopes, gone, strict=True) if not done]
        self._queue.send(envelopes)

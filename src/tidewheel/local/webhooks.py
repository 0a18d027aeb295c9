"""Stands in for the HTTP API. It has a port of its own, so that a tunnel to it exposes nothing but the hooks."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tidewheel import limits
from tidewheel.engine.world import World
from tidewheel.errors import BadInput
from tidewheel.local.home import Home
from tidewheel.service.webhooks import TOO_LARGE, Answer, Webhooks

_DRAINED = 16 * limits.WEBHOOK_BYTES
"""A caller that is still sending when the connection closes never reads why, so this much is read in any case."""


class _Throttle:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tokens, self._at = 2.0 * limits.WEBHOOK_RATE, time.monotonic()

    def admits(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._tokens, self._at = (
                min(2 * limits.WEBHOOK_RATE, self._tokens + (now - self._at) * limits.WEBHOOK_RATE),
                now,
            )
            admitted = self._tokens >= 1
            self._tokens -= admitted
            return admitted


@contextmanager
def serving(home: Home, port: int) -> Iterator[str]:
    """Yields the address that a hook's name is added to."""
    webhooks, throttle = Webhooks(World(home.ports), home.vault), _Throttle()

    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            status, answer = self._answer()
            content = json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def _answer(self) -> Answer:
            length = self.headers.get("Content-Length", "0")
            if "Transfer-Encoding" in self.headers or not length.isdecimal():
                return HTTPStatus.LENGTH_REQUIRED, {"error": "Send a Content-Length."}
            if len(length) > 12 or int(length) > _DRAINED:
                return TOO_LARGE
            body = self.rfile.read(int(length))
            if len(body) < int(length):
                return HTTPStatus.BAD_REQUEST, {"error": "The body ended before its Content-Length."}
            folder, _, name = self.path.partition("?")[0].rpartition("/")
            if folder != "/hooks":
                return HTTPStatus.NOT_FOUND, {"error": "Hooks are at /hooks/NAME."}
            if not throttle.admits():
                return HTTPStatus.TOO_MANY_REQUESTS, {"error": f"Hooks take {limits.WEBHOOK_RATE} calls a second."}
            return webhooks.receive(unquote(name), dict(self.headers), body)

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise BadInput(f"Cannot listen on port {port}: {error.strerror}. Choose another with --webhook-port.") from None
    with server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, args=(0.05,), name="tidewheel-webhooks", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/hooks/"
        finally:
            server.shutdown()

"""Serves the console and the REST API on loopback, on threads of this process."""

import logging
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flask import Flask, Response, redirect, request, send_from_directory
from waitress import wasyncore
from waitress.server import create_server
from werkzeug.wrappers import Response as AnyResponse

from tidewheel.api import app as api
from tidewheel.api.wire import Backend
from tidewheel.errors import BadInput
from tidewheel.model.deadletters import DeadLetterQueues
from tidewheel.ui import actions, overview, pages
from tidewheel.ui.guard import LOOPBACK, Guard

PORT = 8080
"""Where `ti.log_url` points unless `base_url` is set, as on Airflow."""
_STATIC = Path(__file__).with_name("static")


@dataclass(frozen=True)
class Console:
    url: str
    guard: Guard

    @property
    def link(self) -> str:
        """Browsers keep what follows the # to themselves."""
        return f"{self.url}/#token={self.guard.token}"


def create(backend: Backend, dead_letters: DeadLetterQueues, guard: Guard, name: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config.update(TARGET=name, DEAD_LETTERS=dead_letters)
    guard.install(app)
    api.install(app, lambda: backend)
    for module in (overview, pages, actions):
        app.register_blueprint(module.routes)

    @app.get("/static/<path:file>")
    def asset(file: str) -> Response:
        return send_from_directory(_STATIC, file)

    @app.get("/")
    @app.get("/activity")
    @app.get("/dags/<path:_>")
    def shell(_: str = "") -> AnyResponse:
        # The browser keeps the token for one origin, and links such as `ti.log_url` name the other.
        if request.host.startswith("localhost"):
            return redirect(request.url.replace("localhost", LOOPBACK, 1))
        return asset("index.html")

    return app


def token_for(home: Path | None) -> str:
    """A home keeps its token, so that tabs and scripts outlive a restart. One that stands for AWS keys is not kept."""
    if chosen := os.environ.get("TIDEWHEEL_TOKEN"):
        if len(chosen) < 16 or not all(letter.isascii() and (letter.isalnum() or letter in "-_") for letter in chosen):
            raise BadInput("TIDEWHEEL_TOKEN must be 16 or more letters, digits, - and _.")
        return chosen
    fresh = secrets.token_urlsafe(24)
    if home is None:
        return fresh
    with open(home / "token", "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.seek(0)
        if kept := file.read().strip():
            return kept
        file.write(fresh)
    return fresh


@contextmanager
def serving(
    backend: Backend, dead_letters: DeadLetterQueues, name: str, token: str, port: int | None
) -> Iterator[Console]:
    """Without a port: the usual one or, if that is taken, any."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    guard, listener = Guard(token), _listen(port)
    connections: dict[int, Any] = {}
    app = create(backend, dead_letters, guard, name)
    server = create_server(app, connections, sockets=[listener], threads=8, ident="Tidewheel", asyncore_use_poll=True)
    thread = threading.Thread(target=server.run, name="tidewheel-console", daemon=True)
    thread.start()
    try:
        yield Console(f"http://{LOOPBACK}:{listener.getsockname()[1]}", guard)
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(connections))  # type: ignore[union-attr]
        thread.join(5)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise BadInput(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with --port."
        ) from None

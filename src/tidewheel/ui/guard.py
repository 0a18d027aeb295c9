"""Keeps other web pages, and other users of the machine, from driving the local server.

The token travels in a header and never in a cookie: a browser would send a cookie to every port of this host, and
with requests that another page made.
"""

import re
import secrets

from flask import Flask, Response, request
from msgspec import Struct

from tidewheel.api.wire import body, reply

LOOPBACK = "127.0.0.1"
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port, since a tunnel may change it. Another name means that someone pointed their DNS at us."""
_PUBLIC = frozenset({"shell", "asset", "log_in", "api.health", "api.get_version"})
"""Airflow's clients send no token for the last two."""
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Login(Struct):
    password: str


class Guard:
    def __init__(self, token: str) -> None:
        self.token = token
        self._tickets: set[str] = set()

    def ticket(self) -> str:
        """Buys the token once. It goes on a browser's command line, which other users of the machine can read."""
        self._tickets.add(ticket := secrets.token_urlsafe(24))
        return ticket

    def install(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(_harden)
        app.add_url_rule("/auth/token", "log_in", self._log_in, methods=["POST"])

    def _check(self) -> Response | None:
        host = request.headers.get("Host", "")
        if not _OUR_HOST.fullmatch(host):
            return reply({"detail": f"This server answers only as {LOOPBACK} or localhost."}, 403)
        if request.headers.get("Origin") not in (None, f"http://{host}"):
            return reply({"detail": "Other web pages may not use this server."}, 403)
        scheme, _, offered = request.headers.get("Authorization", "").partition(" ")
        if request.endpoint in _PUBLIC or (scheme.lower() == "bearer" and self._is_token(offered)):
            return None
        return _unauthorized()

    def _log_in(self) -> Response:
        """As Airflow's clients do, with the token for a password."""
        offered = body(Login).password
        try:
            self._tickets.remove(offered)
        except KeyError:
            if not self._is_token(offered):
                return _unauthorized()
        return reply({"access_token": self.token}, 201)

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), self.token.encode())


def _unauthorized() -> Response:
    response = reply({"detail": "Send the token that the server printed as `Authorization: Bearer TOKEN`."}, 401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _harden(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response

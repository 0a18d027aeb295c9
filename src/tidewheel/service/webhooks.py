"""Webhooks: their secrets, and what a call to one is answered. The deployed API and `tidewheel dev` both use this."""

import hashlib
import hmac
import logging
import re
import secrets
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from tidewheel import limits
from tidewheel.engine import catalog, inbox, keys
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World
from tidewheel.errors import BadInput, Conflict, NotFound, Unavailable
from tidewheel.model.events import Event, body_of
from tidewheel.model.jobs import Vault

logger = logging.getLogger(__name__)

_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_SECRET = re.compile(r"[!-~]{16,256}")
_IDENTIFYING = ("idempotency-key", "x-github-delivery")
_SHOWN = ("content-type", "user-agent", "x-github-event", *_IDENTIFYING)
"""Tasks see only these, since any other header may hold a credential."""

Answer = tuple[HTTPStatus, dict[str, Any]]
TOO_LARGE: Answer = (
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    {"error": f"A body has at most {limits.WEBHOOK_BYTES:,} bytes. Put the data in S3 and send its key."},
)


class Webhooks:
    def __init__(self, world: World, vault: Vault) -> None:
        self._world, self._vault = world, vault

    def all(self) -> dict[str, list[str]]:
        """Each hook that has a secret, with the DAGs that listen."""
        manifest = catalog.live(self._world)
        return {
            name: [entry.profile.dag_id for entry, _ in inbox.listeners(manifest, Event("", "webhook", name, {}))]
            for name in self._vault.names("webhook")
        }

    def create(self, name: str, secret: str | None = None, *, replace: bool = False) -> str:
        if not _NAME.fullmatch(name):
            raise BadInput(f"{name!r} cannot name a hook. Use up to 100 letters, digits and . _ - only.")
        if secret is not None and not _SECRET.fullmatch(secret):
            raise BadInput("A hook's secret has 16 to 256 ASCII characters, and no spaces.")
        if not replace and self._vault.get("webhook", name):
            raise Conflict(f"The hook {name} has a secret. --replace changes it, and shuts out callers with the old.")
        secret = secret or secrets.token_hex(32)
        self._vault.set("webhook", name, secret)
        return secret

    def delete(self, name: str) -> None:
        if self._vault.get("webhook", name) is None:
            raise NotFound(f"There is no hook {name!r}. `tidewheel webhooks list` shows those that there are.")
        self._vault.set("webhook", name, None)

    def receive(self, name: str, headers: Mapping[str, str], body: bytes) -> Answer:
        if len(body) > limits.WEBHOOK_BYTES:
            return TOO_LARGE
        headers = {header.lower(): value for header, value in headers.items()}
        try:
            if not self._is_authentic(name, headers, body):
                # One answer to both, so that strangers cannot learn which hooks exist.
                error = "This hook has no secret, or the call has neither its bearer token nor a matching signature."
                return HTTPStatus.UNAUTHORIZED, {"error": error}
            dag_ids = inbox.accept(self._world, self._event(name, headers, body))
        except BadInput as refusal:
            return HTTPStatus.BAD_REQUEST, {"error": str(refusal)}
        except Unavailable:
            logger.exception("A webhook could not be stored")
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error": "Try again, with the same Idempotency-Key."}
        if not dag_ids:
            return HTTPStatus.NOT_FOUND, {"error": f"No DAG listens with OnWebhook({name!r}), so nothing was kept."}
        return HTTPStatus.ACCEPTED, {"dags": dag_ids}

    def _is_authentic(self, name: str, headers: Mapping[str, str], body: bytes) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token, signature = token.strip() if scheme.lower() == "bearer" else "", headers.get("x-hub-signature-256", "")
        secret = self._vault.get("webhook", name) if (token or signature) and _NAME.fullmatch(name) else None
        if not secret:
            return False
        signed = f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        proofs = (token, secret), (signature.lower(), signed)
        return any(hmac.compare_digest(given.encode(errors="replace"), wanted.encode()) for given, wanted in proofs)

    def _event(self, name: str, headers: Mapping[str, str], body: bytes) -> Event:
        key = next((headers[header] for header in _IDENTIFYING if headers.get(header)), None) or secrets.token_hex()
        data = {
            "type": "webhook",
            "source": name,
            **body_of(body),
            "headers": {header: headers[header] for header in _SHOWN if header in headers},
            "time": as_date(self._world.now()).isoformat(),
        }
        # The body too, so that a caller who reuses a key by mistake loses nothing.
        return Event(keys.digest(name, key, hashlib.sha256(body).hexdigest()), "webhook", name, data)

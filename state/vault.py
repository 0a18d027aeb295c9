"""Variables and Connections, under the names where Airflow's Parameter Store and Secrets Manager backends look."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from tidewheel.errors import BadInput
from tidewheel.model.jobs import SecretKind
from tidewheel.state.clients import Clients, Refused

_PARAMETER_NAME = re.compile(r"(/[\w.-]+){1,15}", re.ASCII)
_SECRET_NAME = re.compile(r"[\w/+=.@-]{1,512}", re.ASCII)
_PARAMETER_BYTES = 8192
_ENCODED = "tidewheel:base64:"
"""Marks a value that Parameter Store would refuse as it stands: an empty one, or one with `{{` in it."""

_CONNECTION_ALIASES = {
    "login": ("user", "username", "user_name"),
    "password": ("pass", "key"),
    "host": ("remote_host", "server"),
    "schema": ("database",),
    "conn_type": ("conn_id", "connection_type", "engine"),
}
"""Other names that a secret may give a connection's fields, as the secrets that RDS rotates do."""


class AwsVault:
    """Reads Parameter Store, then Secrets Manager. Writes only Parameter Store, where keeping a value is free."""

    def __init__(self, clients: Clients, prefixes: Mapping[SecretKind, str]) -> None:
        self._clients = clients
        self._prefixes = prefixes

    def get(self, kind: SecretKind, name: str) -> str | None:
        try:
            value = self._parameter(kind, name)
            return self._secret(kind, name) if value is None else value
        except Refused as refusal:
            if name.startswith("/") and "AccessDenied" in refusal.code:
                raise BadInput(
                    f"[secrets] backend_kwargs leads to {name}, which the worker may not read. "
                    f"Give the stack's option {kind}s_prefix the same prefix."
                ) from refusal
            raise

    def set(self, kind: SecretKind, name: str, value: str | None) -> None:
        path = f"/{self._prefixes[kind]}/{name}"
        if value is None:
            if self._secret(kind, name) is not None:
                raise BadInput(f"The {kind} {name!r} is kept in Secrets Manager as {path[1:]}. Delete it there.")
            if _PARAMETER_NAME.fullmatch(path):
                self._unless_missing("ssm", "delete_parameter", Name=path)
            return
        if not _PARAMETER_NAME.fullmatch(path):
            raise BadInput(f"Parameter Store cannot keep a {kind} named {name!r}. Use letters, digits and . _ - only.")
        if not value or "{{" in value or value.startswith(_ENCODED):
            value = _ENCODED + b64encode(value.encode()).decode()
        if (size := len(value.encode())) > _PARAMETER_BYTES:
            raise BadInput(
                f"The {kind} {name!r} takes {size:,} bytes and Parameter Store holds {_PARAMETER_BYTES:,}. "
                f"Keep it in Secrets Manager as {path[1:]}, or in S3."
            )
        self._clients.call(
            "ssm",
            "put_parameter",
            Name=path,
            Value=value,
            Type="SecureString",
            Overwrite=True,
            Tier="Intelligent-Tiering",
        )

    def names(self, kind: SecretKind) -> Sequence[str]:
        folder = f"{self._prefixes[kind]}/"
        parameters = self._clients.pages("ssm", "get_parameters_by_path", Path=f"/{folder[:-1]}", Recursive=True)
        secrets = self._clients.pages("secretsmanager", "list_secrets", Filters=[{"Key": "name", "Values": [folder]}])
        paths = {entry["Name"][1:] for page in parameters for entry in page["Parameters"]}
        paths |= {entry["Name"] for page in secrets for entry in page["SecretList"]}
        return sorted(path.removeprefix(folder) for path in paths if path.startswith(folder))

    def _path(self, kind: SecretKind, name: str) -> str:
        return name if name.startswith("/") else f"/{self._prefixes[kind]}/{name}"

    def _parameter(self, kind: SecretKind, name: str) -> str | None:
        path = self._path(kind, name)
        # Unchecked, a name such as `a:1` would select a version of another parameter.
        if not _PARAMETER_NAME.fullmatch(path):
            return None
        reply = self._unless_missing("ssm", "get_parameter", Name=path, WithDecryption=True)
        if reply is None:
            return None
        value: str = reply["Parameter"]["Value"]
        return b64decode(value.removeprefix(_ENCODED)).decode() if value.startswith(_ENCODED) else value

    def _secret(self, kind: SecretKind, name: str) -> str | None:
        path = self._path(kind, name)[1:]
        if not _SECRET_NAME.fullmatch(path):
            return None
        reply = self._unless_missing("secretsmanager", "get_secret_value", SecretId=path) or {}
        value: str | None = reply.get("SecretString")
        return _with_usual_fields(value) if value and kind == "connection" else value

    def _unless_missing(self, service: str, operation: str, **parameters: Any) -> Any:
        try:
            return self._clients.call(service, operation, **parameters)
        except Refused as refusal:
            # The last is the answer for a secret that is deleted but can still be restored.
            if refusal.code in ("ParameterNotFound", "ResourceNotFoundException", "InvalidRequestException"):
                return None
            raise


def _with_usual_fields(connection: str) -> str:
    try:
        fields = json.loads(connection)
    except ValueError:
        return connection
    if not isinstance(fields, dict):
        return connection
    for usual, aliases in _CONNECTION_ALIASES.items():
        for alias in aliases:
            if alias in fields and usual not in fields:
                fields[usual] = fields.pop(alias)
    return json.dumps(fields)

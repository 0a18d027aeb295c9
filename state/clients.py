"""AWS clients, made on first use, and what their failures mean."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tidewheel.errors import TidewheelError, Unavailable

CONNECTIONS = 16
"""How many calls one client makes at once."""

_TRY_AGAIN = ("Throttl", "RequestLimit", "ThroughputExceeded", "RequestTimeout", "TooManyUpdates", "Conflict")


class Refused(TidewheelError):
    """AWS understood a call and turned it down, so repeating it will not help."""

    def __init__(self, message: str, code: str = "", response: Mapping[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.response = response or {}


class Clients:
    """One client per service. `environment` stands in for the usual variables, to reach an emulator in-process."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._given = environment or {}
        self._session: Any = None
        self._clients: dict[str, Any] = {}
        # Clients may be shared between threads, but the session that makes them may not.
        self._lock = threading.Lock()

    def __getitem__(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                self._clients[service] = self._create(service)
            return self._clients[service]

    def call(self, service: str, operation: str, /, **parameters: Any) -> Any:
        with translated(service):
            return getattr(self[service], operation)(**parameters)

    def pages(self, service: str, operation: str, /, **parameters: Any) -> Iterator[Any]:
        with translated(service):
            yield from self[service].get_paginator(operation).paginate(**parameters)

    def _create(self, service: str) -> Any:
        import boto3
        from botocore.config import Config

        self._session = self._session or boto3.Session(
            aws_access_key_id=self._given.get("AWS_ACCESS_KEY_ID"),
            aws_secret_access_key=self._given.get("AWS_SECRET_ACCESS_KEY"),
            # The AWS CLI and the CDK prefer this variable, while boto3 reads only AWS_DEFAULT_REGION.
            region_name=self._given.get("AWS_REGION") or os.environ.get("AWS_REGION"),
        )
        config = Config(
            # A stuck call must give up long before a lease runs out. The default is a minute for each attempt.
            connect_timeout=2,
            read_timeout=5 if service in ("dynamodb", "sqs", "sns") else 20,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=CONNECTIONS,
            tcp_keepalive=True,
            parameter_validation=False,
        )
        endpoint, certificate = self._given.get("AWS_ENDPOINT_URL"), self._given.get("AWS_CA_BUNDLE")
        return self._session.client(service, config=config, endpoint_url=endpoint, verify=certificate)


@contextmanager
def translated(service: str) -> Iterator[None]:
    """Turn botocore's errors into `Unavailable` where another attempt may succeed, and `Refused` where none will."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code") or ""
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if status >= 500 or status == 429 or any(mark in code for mark in _TRY_AGAIN):
            raise Unavailable(f"{service} is not keeping up: {error}") from error
        raise Refused(f"{service}: {error}", code, error.response) from error
    except (
        exceptions.ConnectionError,
        exceptions.HTTPClientError,
        exceptions.IncompleteReadError,
        exceptions.FlexibleChecksumError,
    ) as error:
        raise Unavailable(f"{service} gave no answer: {error}") from error
    except exceptions.NoRegionError as error:
        raise Refused("No AWS region is set. Set AWS_REGION, or give your profile a region.") from error
    except exceptions.NoCredentialsError as error:
        raise Refused("No AWS credentials were found. Set AWS_PROFILE, or run `aws configure`.") from error
    except exceptions.BotoCoreError as error:
        raise Refused(f"Cannot call {service}: {error}") from error

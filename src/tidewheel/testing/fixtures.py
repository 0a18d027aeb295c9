"""pytest fixtures. Put `pytest_plugins = ["tidewheel.testing.fixtures"]` in conftest.py."""

import os
from collections.abc import Iterator

import pytest

from tidewheel.testing.sandbox import Sandbox


@pytest.fixture
def tidewheel() -> Iterator[Sandbox]:
    """A sandbox with no runs, Variables or Connections."""
    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def tidewheel_on_moto(monkeypatch: pytest.MonkeyPatch) -> Iterator[Sandbox]:
    """The same with moto in place of AWS, for the tasks, the test, and Tidewheel's table, bucket and parameters."""
    from moto import mock_aws

    from tidewheel.state.buckets import S3Blobs
    from tidewheel.state.clients import Clients
    from tidewheel.state.store import DynamoStore
    from tidewheel.state.vault import AwsVault

    # moto answers only for AWS's own addresses, so a configured endpoint would let calls past it.
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    for name in [name for name in os.environ if name.startswith(("AWS_ENDPOINT_URL", "AWS_PROFILE", "AWS_REGION"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    with mock_aws():
        clients = Clients()
        store = DynamoStore(clients, "tidewheel")
        store.model.create_table(wait=True)
        clients["s3"].create_bucket(Bucket="tidewheel")
        vault = AwsVault(clients, {"variable": "airflow/variables", "connection": "airflow/connections"})
        with Sandbox(store=store, blobs=S3Blobs(clients, "tidewheel"), vault=vault) as sandbox:
            yield sandbox

import importlib
import sys
import tempfile
from types import SimpleNamespace

import pytest
from tests.contract import aws

from tidewheel import functions
from tidewheel.infra import emulator
from tidewheel.state.deployment import Resources


@pytest.fixture(scope="session")
def running():
    with emulator.ministack() as started:
        for bucket in ("dags", "inbox"):
            started.clients()["s3"].create_bucket(Bucket=bucket)
        yield started


@pytest.fixture
def lambdas(running, monkeypatch, tmp_path):
    """Starts handlers in this process as Lambda would, on fresh resources. The table is left for the test to make."""
    clients = running.clients()
    queues = {f"{name}_queue_url": aws.new_queue(clients) for name in ("work", "polls", "events")}
    queues |= {f"{name}_dead_url": aws.new_queue(clients) for name in ("work", "polls", "events")}
    resources = Resources(
        stack="Test",
        table=aws.new_name(),
        dags_bucket="dags",
        inbox_bucket="inbox",
        data_bucket=aws.new_bucket(clients),
        alerts_topic_arn=aws.new_topic(clients),
        variables_prefix="v",
        connections_prefix="c",
        **queues,
    )
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name, value in (running.environment() | resources.environment()).items():
        monkeypatch.setenv(name, value)
    context = SimpleNamespace(aws_request_id="1", get_remaining_time_in_millis=lambda: 900_000)

    def invoke(name, event):
        return importlib.import_module(f"tidewheel.functions.{name}").handler(event, context)

    yield SimpleNamespace(invoke=invoke, clients=clients, resources=resources)
    for name in ("scheduler", "router", "worker", "ingest", "webhooks", "api", "batches"):
        vars(functions).pop(name, None)
        if hasattr(module := sys.modules.pop(f"tidewheel.functions.{name}", None), "runner"):
            module.runner.close()


@pytest.fixture
def table(lambdas):
    return aws.new_store(lambdas.clients, lambdas.resources.table)

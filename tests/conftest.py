"""Keeps every test away from real AWS, and the stack tests in the one process that deploys the stack."""

import os
from pathlib import Path

import pytest

if not os.environ.get("TIDEWHEEL_TEST_STACK"):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AIRFLOW_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL="http://127.0.0.1:9",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
os.environ.update(AWS_EC2_METADATA_DISABLED="true", CDK_DISABLE_CLI_TELEMETRY="true")


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One `tidewheel dev` for the tests of the service, the API and the console."""
    from tests import console

    with console.serving(Path(__file__).parent / "api/dags", tmp_path_factory.mktemp("console")) as running:
        yield running


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "stack" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("stack"))
        elif "served" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("console"))

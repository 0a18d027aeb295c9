"""The `stack` fixture: the real stack, deployed once by the real CDK to MiniStack with IAM enforced.

To skip the start-up while you work, run `tidewheel emulate --iam`, paste the variables that it prints, and set
TIDEWHEEL_TEST_STACK=reuse, or =update to deploy the current code to it first.
"""

import os
from urllib.parse import urlsplit

import pytest
from tests.stack.harness import Stack, surroundings

from tidewheel.errors import BadInput
from tidewheel.infra import cdk, emulator

NAME = "Tidewheel"


@pytest.fixture(scope="session")
def stack():
    try:
        cdk.require()
    except BadInput as missing:
        pytest.skip(str(missing))
    if mode := os.environ.get("TIDEWHEEL_TEST_STACK"):
        endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
        if mode not in ("reuse", "update") or urlsplit(endpoint).hostname != "127.0.0.1":
            pytest.fail("TIDEWHEEL_TEST_STACK is reuse or update, and needs AWS_ENDPOINT_URL to be on 127.0.0.1.")
        running = emulator.Emulator(endpoint, os.environ.get("AWS_CA_BUNDLE"))
        if mode == "update":
            running.deploy(NAME, surroundings(running))
        yield Stack(running, NAME)
        return
    with emulator.ministack(enforce_iam=True) as running:
        running.bootstrap()
        running.deploy(NAME, surroundings(running))
        yield Stack(running, NAME)


@pytest.fixture
def unique():
    """A suffix for DAG ids and keys, since tests share the stack and a reused one remembers earlier sessions."""
    return os.urandom(4).hex()


@pytest.fixture
def upload(stack, unique):
    """Uploads DAG files under names and ids of this test's own, and removes them afterwards."""
    paths = []

    def put(**files):
        named = {f"{name}_{unique}.py": text.replace("_ID", f"_{unique}") for name, text in files.items()}
        paths.extend(named)
        stack.upload(named)

    yield put
    stack.remove(*paths)

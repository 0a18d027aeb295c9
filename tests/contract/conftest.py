"""Every adapter of each port. A test that takes `store` or `blobs` runs once on each."""

import pytest
from tests.contract import aws

from tidewheel.infra import emulator
from tidewheel.local.blobs import FolderBlobs
from tidewheel.local.store import SqliteStore
from tidewheel.state.buckets import S3Blobs


@pytest.fixture(scope="session")
def ministack():
    with emulator.ministack() as running:
        yield running.clients()


@pytest.fixture(scope="session")
def moto():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield emulator.Emulator("http://{}:{}".format(*server.get_host_and_port())).clients()
    server.stop()


@pytest.fixture(params=["ministack", "moto"])
def clients(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "ministack", "moto"])
def store(request, tmp_path):
    if request.param == "sqlite":
        made = SqliteStore(tmp_path / "state.db")
        request.addfinalizer(made.close)
        return made
    return aws.new_store(request.getfixturevalue(request.param))


@pytest.fixture(params=["folder", "ministack", "moto"])
def blobs(request, tmp_path):
    if request.param == "folder":
        return FolderBlobs(tmp_path)
    clients = request.getfixturevalue(request.param)
    return S3Blobs(clients, aws.new_bucket(clients))

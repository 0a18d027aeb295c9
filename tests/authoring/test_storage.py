import pytest
from airflow.sdk import DAG, ObjectStoragePath, task
from moto.server import ThreadedMotoServer


def test_a_path_is_taken_apart_without_reaching_its_store():
    path = ObjectStoragePath("s3://aws@lake/raw/") / "a@b.csv"
    assert (path.conn_id, path.bucket, path.key, path.suffix) == ("aws", "lake", "raw/a@b.csv", ".csv")
    assert str(path.parent / "c") == str(path.with_name("c")) == "s3://aws@lake/raw/c"


@pytest.fixture
def s3(tidewheel):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    extra = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "region_name": "us-east-1"}
    tidewheel.connections.set(
        "store", {"conn_type": "aws", "login": "testing", "password": "dummy-key", "extra": extra}
    )
    yield ObjectStoragePath("s3://store@lake")
    server.stop()


def test_paths_pass_between_tasks_and_files_between_stores(tidewheel, s3, tmp_path):
    with DAG("files") as dag:

        @task
        def write():
            s3.mkdir(exist_ok=True)
            (s3 / "raw/a.txt").write_text("one")
            (s3 / "raw/deep/b.txt").write_bytes(b"two")
            return s3 / "raw"

        @task
        def fetch(folder):
            folder.move(ObjectStoragePath(tmp_path / "out"), recursive=True)
            return list(s3.rglob("*.txt"))

        fetch(write())
    run = tidewheel.run(dag)
    assert run.results == {"write": s3 / "raw", "fetch": []}
    assert [path.read_text() for path in sorted(ObjectStoragePath(tmp_path).rglob("*.txt"))] == ["one", "two"]

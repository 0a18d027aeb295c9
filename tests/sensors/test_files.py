"""Waiting for files, on a disk and in HDFS."""

import json

import pytest
from tests import servers

import tidewheel as tw
from tidewheel.authoring.sensors import hdfs


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


def passes(bench, sensor, **options):
    run = bench.alone(lambda: sensor(task_id="s", timeout=0, soft_fail=True, **options))
    assert run.state == "success", run.errors
    return run.states["s"] == "success"


@pytest.mark.parametrize(
    ("pattern", "recursive", "found"),
    [
        ("in/a.csv", False, True),
        ("in/*.csv", False, True),
        ("in/*.zip", False, False),
        ("in", False, True),
        ("empty", False, False),
        ("**/deep.txt", False, False),
        ("**/deep.txt", True, True),
    ],
)
def test_file_sensor_matches_under_its_connections_folder(bench, tmp_path, pattern, recursive, found):
    touch(tmp_path / "in/a.csv")
    touch(tmp_path / "in/b/deep.txt")
    (tmp_path / "empty").mkdir()
    bench.connect("drop", json.dumps({"conn_type": "fs", "extra": {"path": str(tmp_path)}}))
    assert passes(bench, tw.FileSensor, filepath=pattern, fs_conn_id="drop", recursive=recursive) == found


def test_on_lambda_with_no_mount_it_fails_at_once(bench, monkeypatch):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "worker")
    run = bench.alone(lambda: tw.FileSensor(task_id="s", filepath="/data/a.csv", soft_fail=True, retries=3))
    assert (run.states, run.tries, bench.took) == ({"s": "failed"}, {"s": 1}, 0)
    assert "mounts no EFS" in run.errors["s"]


def test_on_lambda_paths_are_mapped_onto_the_mount(bench, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_LAMBDA_FUNCTION_NAME", "worker")
    monkeypatch.setenv("TIDEWHEEL_EFS_PATH", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__TIDEWHEEL__EFS_PATHS", "/data, /data/vendor=partners/acme, /srv/share=/")
    for name in ("data/a.csv", "partners/acme/b.csv", "c.csv"):
        touch(tmp_path / name)
    for path in ("/data/*.csv", "/data/vendor/b.csv", "/srv/share/c.csv", tmp_path / "c.csv"):
        assert passes(bench, tw.FileSensor, filepath=path), path
    run = bench.alone(lambda: tw.FileSensor(task_id="s", filepath="/database/a.csv"))
    assert "efs_paths" in run.errors["s"]


@pytest.fixture
def node(bench):
    made = servers.NameNode()
    made.sizes = {
        "/in/part-0": 3 * 2**20,
        "/in/part-1": 10,
        "/in/part-2._COPYING_": 10,
        "/in/_SUCCESS": 0,
        "/copying/a._COPYING_": 10,
        "/days/dt=2026-03-01/my file": 1,
        "/empty": None,
    }
    with servers.web(made) as made.port:
        for conn_id in ("webhdfs_default", "hdfs_default"):
            bench.connect(conn_id, f"hdfs://etl@127.0.0.1:{made.port}")
        yield made


@pytest.mark.parametrize(
    ("sensor", "options", "found"),
    [
        (hdfs.WebHdfsSensor, {"filepath": "/empty"}, True),
        (hdfs.WebHdfsSensor, {"filepath": "/missing/*"}, False),
        (hdfs.WebHdfsSensor, {"filepath": "hdfs://cluster:8020/days/dt=*/my file"}, True),
        (hdfs.WebHdfsSensor, {"filepath": "/in", "min_files": 2}, True),
        (hdfs.WebHdfsSensor, {"filepath": "/in/part-*", "min_files": 3}, False),
        (hdfs.HdfsSensor, {"filepath": "/in/part-1"}, True),
        (hdfs.HdfsSensor, {"filepath": "/empty"}, False),
        (hdfs.HdfsSensor, {"filepath": "/copying"}, False),
        (hdfs.HdfsSensor, {"filepath": "/copying", "ignore_copying": False}, True),
        (hdfs.HdfsSensor, {"filepath": "/in", "file_size": 3}, True),
        (hdfs.HdfsSensor, {"filepath": "/in", "file_size": 4}, False),
        (hdfs.HdfsRegexSensor, {"filepath": "/in", "regex": "part-[1-9]"}, True),
        (hdfs.HdfsRegexSensor, {"filepath": "/in", "regex": "part-[2-9]"}, False),
        (hdfs.HdfsFolderSensor, {"filepath": "/empty", "be_empty": True}, True),
        (hdfs.HdfsFolderSensor, {"filepath": "/missing", "be_empty": True}, False),
        (hdfs.MultipleFilesWebHdfsSensor, {"directory_path": "/in", "expected_filenames": ["_SUCCESS"]}, True),
        (hdfs.MultipleFilesWebHdfsSensor, {"directory_path": "/in", "expected_filenames": ["part-0", "x"]}, False),
    ],
)
def test_hdfs_sensors(bench, node, sensor, options, found):
    assert passes(bench, sensor, **options) == found
    assert node.users == {"etl"}


def test_a_refusal_is_an_error_and_not_an_absent_file(bench, node):
    node.refusal = "AccessControlException"
    run = bench.alone(lambda: tw.WebHdfsSensor(task_id="s", filepath="/in/*", soft_fail=True))
    assert run.states == {"s": "failed"} and "AccessControlException" in run.errors["s"]


def test_a_standby_name_node_is_passed_over(bench, node):
    standby = servers.NameNode()
    standby.refusal = "StandbyException"
    with servers.web(standby) as port:
        bench.connect("webhdfs_default", json.dumps({"host": f"127.0.0.1:{port}, 127.0.0.1:{node.port}"}))
        assert passes(bench, tw.WebHdfsSensor, filepath="/in")

import os

import pytest
from tests.runner.harness import dag_file, execute, value

from tidewheel.errors import BadInput
from tidewheel.runner import bundles
from tidewheel.runner.cache import Shelf


def fill(folder):
    (folder / "file").touch()


def test_old_folders_go_unless_another_user_of_the_cache_holds_them(tmp_path):
    held = Shelf(tmp_path, keep=2).obtain("held", fill)
    shelf = Shelf(tmp_path, keep=2)
    for age, name in enumerate("abcd"):
        os.utime(held.path, (0, 0))
        shelf.obtain(name, fill).release()
        os.utime(tmp_path / name, (age + 1, age + 1))
    assert sorted(os.listdir(tmp_path)) == ["c", "d", "held"]
    held.release()


def test_a_build_that_fails_or_was_killed_leaves_nothing(tmp_path):
    (tmp_path / ".killed").mkdir()
    with pytest.raises(ZeroDivisionError):
        Shelf(tmp_path, keep=2).obtain("a", lambda folder: (fill(folder), 1 / 0))
    assert os.listdir(tmp_path) == []


def test_the_slower_of_two_builders_uses_the_other_ones_folder(tmp_path):
    def slow(folder):
        (folder / "slow").touch()
        Shelf(tmp_path, keep=2).obtain("a", fill).release()

    Shelf(tmp_path, keep=2).obtain("a", slow).release()
    assert [path.name for path in tmp_path.rglob("*")] == ["a", "file"]


def test_a_sessions_bundle_outlasts_many_newer_ones(bench):
    code = bench.upload({"d.py": dag_file("return open(os.path.dirname(__file__) + '/q.sql').read()"), "q.sql": "1"})
    with bench.runner.session() as session:
        execute(session, code, "ok")
        for number in range(bundles.KEPT + 3):
            bench.run(bench.code(f"return {number}"))
        assert value(execute(session, code)) == '"1"'


def test_a_helpers_bytecode_is_kept(bench):
    code = bench.upload({"d.py": dag_file(top="import helper"), "helper.py": ""})
    bench.run(code)
    assert list((bench.cache / "bundles" / code.bundle).rglob("helper.*.pyc"))


def test_names_that_a_bucket_allows_stay_inside_the_cache(bench, tmp_path):
    odd = {"../../../out": "", f"{tmp_path}/out": "", "folder/": "", "x" * 300: ""}
    _, files = bench.parse({"d.py": dag_file(), **odd})
    assert files["d.py"].graphs
    assert not [*bench.cache.rglob("out"), *tmp_path.iterdir()]


def test_a_name_that_is_both_file_and_folder_is_refused(bench):
    with pytest.raises(BadInput, match="a/b clashes"):
        bench.parse({"a": "", "a/b": ""})

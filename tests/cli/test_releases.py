"""Whole uploads and the smoke test's clean-up, with a dev server's folder standing in for the bucket."""

import signal
import threading

import pytest
from tests.local.conftest import Project

from tidewheel.engine import catalog, keys, publishing
from tidewheel.engine.world import World
from tidewheel.errors import Conflict, TidewheelError
from tidewheel.local.home import Home
from tidewheel.local.source import FolderSource
from tidewheel.service.releases import Releases


def release(*names):
    text = "from tidewheel import *\nwith DAG({!r}): EmptyOperator(task_id='t')\n"
    return {f"{name}.py": text.format(name).encode() for name in names}


class Site(Project):
    """Writing `last.py` waits until another file has been noticed, and then does as `at_last` says."""

    def __init__(self, path):
        super().__init__(path)
        self.write({f"dags/{name}": data for name, data in release("old").items()})
        self.dev()
        self.world, folder = World(Home(path / ".tidewheel").ports), FolderSource(path / "dags")
        self.releases, self.at_last, write = Releases(self.world, folder), lambda: None, folder.write

        def slowly(name, data):
            if name == "last.py" and data:
                self.until(lambda: not publishing.is_served(self.world.get(keys.CATALOG)))
                self.at_last()
            write(name, data)

        folder.write = slowly

    def live(self):
        return [name for name, entry in catalog.live(self.world).entries.items() if not entry.retired]

    def push(self, files):
        self.releases.upload(files)
        self.releases.await_live(files)
        return self.live()


@pytest.fixture
def site(tmp_path):
    (tmp_path / "site").mkdir()
    site = Site(tmp_path / "site")
    yield site
    site.stop(signal.SIGKILL)


def test_an_upload_goes_live_whole_and_alone_and_can_be_undone(site):
    def meanwhile():
        threading.Event().wait(1)
        assert site.live() == ["old"]
        with pytest.raises(Conflict):
            site.releases.upload(release("rival"))

    site.at_last = meanwhile
    assert site.push(release("first", "last")) == ["first", "last"]
    assert site.push(site.releases.earlier()) == ["old"]


def test_an_upload_that_is_cut_short_never_goes_live(site, cli):
    def cut():
        raise TidewheelError("The network is gone.")

    site.at_last = cut
    with pytest.raises(TidewheelError):
        site.releases.upload(release("first", "last"))
    site.write({"dags/later.txt": "any change asks for another look"})
    site.until(lambda: catalog.live(site.world).refused)
    assert site.live() == ["old"]
    assert "push was cut short" in cli("doctor", "--home", site.path / ".tidewheel", status=1).out
    assert site.releases.earlier() == release("old")
    assert site.push(release("old")) == ["old"] and not catalog.live(site.world).errors


def test_a_smoke_test_that_fails_says_why_starts_none_of_the_users_dags_and_leaves_no_file(site, cli, monkeypatch):
    greedy = b"from tidewheel import *\nwith DAG('greedy', schedule=OnFile('**')): EmptyOperator(task_id='t')\n"
    site.push({"greedy.py": greedy})
    monkeypatch.setenv("TIDEWHEEL_HOME", str(site.path / ".tidewheel"))
    checks = {check["name"]: check for check in cli.json("doctor", "--smoke", "--timeout", "12", status=1)["checks"]}
    assert checks["sensor"]["detail"].startswith("It did not end in time. count ")
    assert "would start greedy" in checks["file"]["detail"]
    assert [path.name for folder in ("dags", "inbox") for path in (site.path / folder).iterdir()] == ["greedy.py"]
    assert site.live() == ["greedy"] and cli.json("dags", "list-runs", "greedy") == []
    assert site.releases.earlier() == release("old")

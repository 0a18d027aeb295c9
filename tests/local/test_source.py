import os
import time

from tidewheel.local.source import FolderSource


def test_a_file_that_is_being_saved_is_read_when_it_has_been(tmp_path, monkeypatch):
    (tmp_path / "saving.py").touch()
    (tmp_path / "empty.py").touch()
    os.utime(tmp_path / "empty.py", (0, 0))
    monkeypatch.setattr(time, "time", lambda: (tmp_path / "saving.py").stat().st_mtime)
    monkeypatch.setattr(time, "sleep", lambda _: (tmp_path / "saving.py").write_text("whole"))
    assert FolderSource(tmp_path).read({"saving.py": "", "empty.py": ""}) == {"saving.py": b"whole", "empty.py": b""}


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    for path in ("dags/a.py", "shared/b.py", "dags/env/pyvenv.cfg", "dags/.git/HEAD", "dags/inbox/c.csv"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(".")
    for link, target in {"dags/lib": "shared", "shared/back": "dags", "dags/up": ".", "dags/lost": "none"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert FolderSource(tmp_path / "dags", [tmp_path / "dags/inbox"]).list().keys() == {"a.py", "lib/b.py"}

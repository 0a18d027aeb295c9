import os
import sys
import textwrap

import pytest

from tidewheel.authoring.settings import conf
from tidewheel.compat import folder
from tidewheel.compat.loading import load_file
from tidewheel.testing.fixtures import tidewheel, tidewheel_on_moto  # noqa: F401

HEADER = "from datetime import *; from tidewheel import *\n"


@pytest.fixture(autouse=True)
def process_as_it_was(tmp_path, monkeypatch):
    """Loading a folder changes the settings, the environment and what can be imported."""
    environ, path = dict(os.environ), list(sys.path)
    monkeypatch.chdir(tmp_path)
    yield
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "dags" or str(tmp_path) in repr(module):
            del sys.modules[name]
    os.environ.clear()
    os.environ.update(environ)
    sys.path[:] = path
    folder.faults.clear()
    conf.load()


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return tmp_path

    return write


@pytest.fixture
def parse(write):
    """Load one DAG file, whose first line is the header and whose source starts on line 2."""

    def parse(source, **settings):
        config = "[tidewheel]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())
        root = write({"pipeline.py": HEADER + textwrap.dedent(source).lstrip("\n"), "airflow.cfg": config})
        folder.activate(root)
        return load_file(root, "pipeline.py").parsed

    return parse

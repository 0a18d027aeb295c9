import io
import threading
import tomllib
import zipfile
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from tests.runner.harness import Bench, dag_file, value, wheel, zipped

from tidewheel import limits
from tidewheel.authoring import xcom
from tidewheel.runner.installing import NEEDED
from tidewheel.runner.requirements import Requirements

OFFLINE = "--no-index\n--find-links wheels\n"


LEAF = wheel("leaf", "1.0") | wheel("leaf", "2.0")
USES_LEAF = {"d.py": dag_file("return leaf.VERSION", "import leaf")}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")


def installed(bench, files):
    code, parsed = bench.parse(files)
    assert not [problem for file in parsed.values() for problem in file.errors]
    with zipfile.ZipFile(io.BytesIO(bench.blobs.get(f"environments/{code.environment}.zip"))) as archive:
        return code, {
            Path(name).parent.name.removesuffix(".dist-info")
            for name in archive.namelist()
            if name.endswith("/METADATA")
        }


def test_a_cold_worker_gets_packages_bytecode_and_scripts(fresh, tmp_path):
    main = "import leaf, msgspec, sys\ndef main(): print(leaf.VERSION, sys.argv[1], end='')"
    tool = wheel("tool", requires=["leaf", "msgspec"], files={"tool.py": main}, scripts="tool = tool:main")
    body = """
        import importlib.util
        compiled = os.path.exists(importlib.util.find_spec('leaf').cached)
        return compiled, subprocess.check_output("tool 'a b'", shell=True, text=True)
    """
    code, names = installed(fresh, {"requirements.txt": OFFLINE + "tool", "d.py": dag_file(body), **tool, **LEAF})
    assert names == {"tool-1.0", "leaf-2.0"}
    with closing(Bench(tmp_path, cache="another cache")) as cold:
        assert xcom.plain(value(cold.run(code))) == [True, "2.0 a b"]


def test_airflow_and_its_dependencies_are_passed_over_and_providers_are_not(bench):
    provider = wheel(
        "apache-airflow-providers-acme",
        requires=["apache-airflow>=2.10", "apache-airflow-providers-standard", "leaf"],
        files={"airflow/providers/acme/__init__.py": "NAME = 'acme'"},
    )
    files = {
        "requirements.txt": OFFLINE + "Apache_Airflow[acme,statsd]==2.10.5\napache-airflow-core",
        **provider,
        **LEAF,
    }
    files |= wheel("apache-airflow", "2.10.5", requires=["heavy"]) | wheel("heavy")
    code, names = installed(bench, files | {"d.py": dag_file("return NAME", "from airflow.providers.acme import NAME")})
    assert names == {"apache_airflow_providers_acme-1.0", "leaf-2.0"}
    assert value(bench.run(code)) == '"acme"'


def test_a_file_that_asks_only_for_airflow_needs_no_environment(bench):
    assert (
        bench.parse({"requirements.txt": "# ours\n-c https://127.0.0.1:1/c.txt\napache-airflow==2.9"})[0].environment
        == ""
    )


def test_mwaas_layout_with_constraints_and_wheels_in_plugins_zip(bench):
    text = (
        '--no-index\n-f /usr/local/airflow/plugins/wheels\n--constraint "/usr/local/airflow/dags/pins.txt"\n-r more.txt'
    )
    files = {"requirements.txt": text, "more.txt": "leaf", "dags/pins.txt": "leaf==1.0\napache-airflow==2.9\nunused==3"}
    assert installed(bench, files | {"plugins.zip": zipped(LEAF)})[1] == {"leaf-1.0"}


def test_a_private_index_is_honoured_and_unchanged_requirements_stay_as_resolved(bench, tmp_path):
    def publish(version):
        ((path, data),) = wheel("leaf", version).items()
        (tmp_path / "leaf").mkdir(exist_ok=True)
        (tmp_path / "leaf" / Path(path).name).write_bytes(data)
        (tmp_path / "leaf/index.html").write_text(f'<a href="{Path(path).name}">{Path(path).name}</a>')

    text = f"--index-url {tmp_path.as_uri()}\n-c pins.txt\nleaf"
    publish("1.0")
    first, _ = bench.parse({"dags/requirements.txt": text, "dags/pins.txt": "leaf<5"})
    publish("2.0")
    files = {"dags/requirements.txt": text + "  # a comment", "dags/pins.txt": "leaf<5", "other": ""}
    assert bench.parse(files, first)[0].environment == first.environment != ""
    assert installed(bench, files | {"dags/pins.txt": "leaf<6"})[1] == {"leaf-2.0"}


def test_a_run_keeps_the_packages_that_it_started_with(bench):
    codes = [bench.parse({"requirements.txt": f"{OFFLINE}leaf=={n}.0", **LEAF, **USES_LEAF})[0] for n in (1, 2)]
    assert [value(bench.run(code)) for code in codes * 2] == ['"1.0"', '"2.0"'] * 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("absent-package", "absent-package"),
        ("twig==9", "twig"),
        ("twig = 1", "is no requirement"),
        ("-r lost.txt", "lost.txt is not in the DAG folder"),
        ("--no-such-option", "--no-such-option"),
        ("private @ https://me:hunter2@127.0.0.1:1/private-1-py3-none-any.whl", "private"),
    ],
)
def test_a_bad_line_is_reported_and_the_last_good_set_stays(bench, line, words):
    good, _ = bench.parse({"requirements.txt": f"{OFFLINE}leaf==1.0", **LEAF, **USES_LEAF})
    code, files = bench.parse(
        {"requirements.txt": f"{OFFLINE}leaf\n\n{line}", **LEAF, **wheel("twig"), **USES_LEAF}, good
    )
    (problem,) = files["requirements.txt"].errors
    assert problem.line == 5
    assert words in problem.message
    assert "hunter2" not in problem.message
    assert code.environment == good.environment
    assert files["d.py"].graphs


def test_a_set_that_is_too_large_is_refused(bench, monkeypatch):
    monkeypatch.setattr(limits, "REQUIREMENTS_BYTES", 50_000)
    big = wheel("big", files={"big.bin": "x" * 60_000})
    code, files = bench.parse({"requirements.txt": OFFLINE + "leaf\nbig", **big, **LEAF})
    assert (code.environment, files["requirements.txt"].errors[0].line) == ("", 4)


def test_a_pin_that_tidewheel_cannot_run_on_gives_way_with_a_warning(bench):
    files = {"requirements.txt": OFFLINE + "leaf\nmsgspec==0.1", **wheel("msgspec", "0.1"), **LEAF, **USES_LEAF}
    code, parsed = bench.parse(files)
    assert parsed["requirements.txt"].warnings[0].line == 4
    assert value(bench.run(code)) == '"2.0"'


def test_a_package_that_breaks_tidewheel_is_refused(bench):
    code, files = bench.parse({"requirements.txt": OFFLINE + "msgspec==99", **wheel("msgspec", "99")})
    assert (code.environment, files["requirements.txt"].errors[0].line) == ("", 3)


def test_a_package_of_ours_moves_with_one_that_it_is_tied_to(bench):
    wheels = wheel("botocore", "99") | wheel("boto3", "99", requires=["botocore==99"])
    _, files = bench.parse({"requirements.txt": OFFLINE + "botocore==99", **wheels})
    assert any("boto3 comes with Tidewheel" in each.message for each in files["requirements.txt"].warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_files_read_as_pip_reads_them(tmp_path, encoding, ending):
    text = "leaf==1  # é\n\n# no \\\ntwig>=1,\\\n<2\nbark ; os_name == 'posix'".replace("\n", ending)
    (tmp_path / "r.txt").write_bytes(text.encode(encoding))
    requirements = Requirements(tmp_path)
    requirements.read("r.txt")
    lines = [(line.number, line.text) for line in requirements.lines]
    assert lines == [(1, "leaf==1"), (4, "twig>=1,<2"), (6, "bark ; os_name == 'posix'")]


def test_what_tasks_need_is_what_the_project_declares():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert set(map("".join, NEEDED.items())) <= set(project["dependencies"])


def test_an_index_with_a_password_is_tried_again_when_down_and_not_when_the_password_changes(bench, monkeypatch):
    ((path, data),) = wheel("leaf", "3.0").items()
    pages = {"/leaf/": f'<a href="/{path}">{Path(path).name}</a>'.encode(), f"/{path}": data}
    status = [503]

    class Index(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.headers["Authorization"] == "Basic " + b64encode(b"aws:monday").decode()
            self.send_response(status[0] if known else 401)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(pages[self.path])))
            self.end_headers()
            self.wfile.write(pages[self.path] if self.command == "GET" else b"")

        do_HEAD = do_GET

    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        text = f"--index-url http://aws:monday@127.0.0.1:{server.server_port}\nleaf"
        down = bench.parse({"requirements.txt": text})[1]["requirements.txt"]
        assert down.volatile
        assert "monday" not in down.errors[0].message
        status[0] = 200
        code, names = installed(bench, {"requirements.txt": text})
        server.shutdown()
    assert names == {"leaf-3.0"}
    assert bench.parse({"requirements.txt": text.replace("monday", "tuesday")})[0].environment == code.environment

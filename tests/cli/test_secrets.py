import json
import stat

import pytest

from tidewheel.authoring.connections import Connection
from tidewheel.local.home import Home

EXPORTED = {
    "pg": {
        "conn_type": "postgres",
        "description": None,
        "login": "ana",
        "password": "p@ss/wörd",
        "host": "db.example.com",
        "port": 5432,
        "schema": "sales",
        "extra": '{"sslmode": "require"}',
    }
}
FILES = {
    "c.json": json.dumps(EXPORTED, indent=2),
    "c.yaml": "pg:\n  conn_type: postgres\n  login: ana\n  password: p@ss/wörd\n  host: db.example.com\n"
    "  port: '5432'\n  schema: sales\n  extra_dejson:\n    sslmode: require\n",
    "uri.env": "# ours\n\npg=postgres://ana:p%40ss%2Fw%C3%B6rd@db.example.com:5432/sales?sslmode=require  # live\n",
    "json.env": f"pg={json.dumps(EXPORTED['pg'])}\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_each_of_airflows_files_gives_a_task_the_same_connection(cli, tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(FILES[name], encoding, newline=newline)
    assert cli.json("connections", "import", name)["stored"] == ["pg"]
    stored = Home(tmp_path).vault.get("connection", "pg")
    read = Connection.from_json(stored) if stored.startswith("{") else Connection.from_uri(stored)
    assert {field: getattr(read, field) for field in EXPORTED["pg"]} == EXPORTED["pg"]


def test_an_export_has_airflows_shape_and_only_its_owner_can_read_it(cli, tmp_path):
    cli("connections", "import", "-", stdin=FILES["c.json"])
    (tmp_path / "out.json").touch(0o644)
    cli("connections", "export", "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == EXPORTED
    assert stat.S_IMODE((tmp_path / "out.json").stat().st_mode) == 0o600
    assert cli("connections", "export", "-", status=2).out == ""


@pytest.mark.parametrize(
    "form",
    [
        ["--conn-uri", "postgres://ana:hunter2@db/sales"],
        ["--conn-uri", "aws://?any_name=hunter2"],
        ["--conn-uri", "http://https://hooks.example.com/services/hunter2"],
        ["--conn-type", "http", "--conn-host", "https://hooks.example.com/services/hunter2"],
        ["--conn-type", "http", "--conn-host", "https://ana:hunter2@example.com"],
        ["--conn-type", "http", "--conn-extra", "hunter2"],
        ["--conn-json", '{"conn_type": "s", "extra": {"headers": {"X-Auth": "hunter2"}}}'],
    ],
)
def test_a_connections_secret_shows_only_when_asked_for(cli, form):
    shown = [cli("connections", "add", "c", *form, "--json")]
    shown += [cli("connections", *words, *how) for words in (["list"], ["get", "c"]) for how in ([], ["--json"])]
    assert "hunter2" not in str(shown)
    assert "hunter2" in cli("connections", "get", "c", "--reveal").out


@pytest.mark.parametrize(
    ("key", "value"),
    [("api_token", "hunter2"), ("cfg", '{"db": [{"Password": "hunter2"}]}'), ("dsn", "mysql://ana:hunter2@db/x")],
)
def test_a_variables_secret_shows_only_when_asked_for(cli, key, value):
    cli("variables", "set", key, "-", stdin=value + "\n")
    refused = cli("variables", "get", key, status=2)
    assert refused.out == "" and "--reveal" in refused.err
    assert "hunter2" not in str([refused, cli("variables", "list"), cli.json("variables", "get", key)])
    assert cli("variables", "get", key, "--reveal").out == value + "\n"


def test_variables_come_through_import_and_export_unchanged(cli, tmp_path):
    exported = {"n": 3, "zip": "007", "empty": "", "told": {"value": [1], "description": "d"}, "own": {"value": 1}}
    cli("variables", "import", "-", stdin=json.dumps(exported))
    cli("variables", "set", "dashed", "-hx")
    before = cli.json("variables", "export", "-", "--reveal")
    assert [json.loads(before[key]) for key in ("n", "told", "own")] == [3, [1], {"value": 1}]
    assert [before[key] for key in ("zip", "empty", "dashed")] == ["007", "", "-hx"]
    cli("variables", "export", "v.yaml")
    cli("variables", "delete", "zip")
    cli("variables", "import", "v.yaml")
    assert cli.json("variables", "export", "-", "--reveal") == before


def test_what_exists_is_replaced_only_as_on_airflow(cli):
    cli("variables", "set", "a", "old")
    cli("variables", "import", "-", "-a", "fail", stdin='{"b": "1", "a": "new"}', status=2)
    assert cli.json("variables", "list") == [{"key": "a"}]
    cli("variables", "import", "-", "-a", "skip", stdin='{"a": "new"}')
    assert cli("variables", "get", "a").out == "old\n"
    cli("connections", "add", "c", "--conn-uri", "http://old")
    cli("connections", "add", "c", "--conn-uri", "http://new", status=2)
    cli("connections", "import", "-", stdin='{"c": "http://new"}')
    assert cli.json("connections", "get", "c")["host"] == "old"
    cli("connections", "import", "-", "--overwrite", stdin='{"c": "http://new"}')
    assert cli.json("connections", "get", "c")["host"] == "new"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("c.yaml", "c:\n  password: 'hunter2\n", "not valid YAML at line"),
        ("c.yaml", "c: {conn_type: a, password: 0123, login: hunter2}", "Put the value in quotes"),
        ("c.yaml", "c: http://a\nc: http://hunter2", "'c' is given 2 times"),
        ("c.env", "hunter2\n", "line 1 is not NAME=VALUE"),
        ("c.env", "c=postgres://ana:hunter2/x@db\n", "percent-encode"),
        ("c.json", '{"c": {"pasword": "hunter2"}}', "unknown field `pasword`"),
        ("c.json", '["hunter2"]', "must map names to values"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause_and_not_quoted(cli, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    said = cli("connections", "import", name, status=2)
    assert cause in said.err and "hunter2" not in str(said)
    assert cli.json("connections", "list") == []

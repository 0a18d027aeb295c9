"""The local server answers its own user alone."""

import json
import subprocess
import sys
from urllib.request import Request, urlopen

import pytest

from tidewheel.api.wire import Backend
from tidewheel.ui import server
from tidewheel.ui.guard import Guard

PAUSE = "PATCH", "/api/v2/dags/markup", {"is_paused": True}


@pytest.fixture
def app(served):
    guard = Guard("a-token-for-this-test")
    return server.create(Backend(served.service, served.home.vault), served.home.dead_letters, guard, "test"), guard


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer wröng"}, 401),
        ({"Host": "pages.example:8080"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://pages.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_request_from_elsewhere_changes_nothing(call, served, headers, status):
    reply = call(*PAUSE, **headers)
    assert (reply.status, "Access-Control-Allow-Origin" in reply.headers) == (status, False)
    assert not served.service.dags.get("markup").paused


def test_every_route_that_shows_or_changes_anything_needs_the_token(app):
    rules = list(app[0].url_map.iter_rules())
    open_to_all = set()
    for rule in rules:
        values = {name: next(iter(getattr(kind, "items", None) or [1])) for name, kind in rule._converters.items()}
        method = min(rule.methods - {"HEAD", "OPTIONS"})
        with app[0].test_client().open(rule.build(values)[1], method=method) as response:
            if response.status_code != 401:
                open_to_all.add(rule.endpoint)
    assert len(rules) > 50 and open_to_all == {"shell", "asset", "log_in", "api.health", "api.get_version"}


def test_the_page_holds_no_token_and_cannot_be_framed(call, served):
    page = call("GET", "/dags/orders", Authorization=None)
    assert page.status == 200 and served.token not in page.body
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert call("GET", "/static/../server.py").status == 404
    assert (served.path / "home/token").stat().st_mode & 0o077 == 0


def test_a_ticket_buys_the_token_once(app):
    client, ticket = app[0].test_client(), app[1].ticket()
    first, second = (client.post("/auth/token", json={"username": "any", "password": ticket}) for _ in range(2))
    assert (first.json, second.status_code) == ({"access_token": app[1].token}, 401)


def test_ui_serves_a_home_and_says_when_its_port_is_taken(served):
    command = [sys.executable, "-m", "tidewheel", "ui", "--home", served.path / "home", "--json", "--port"]
    taken = subprocess.run([*command, served.url.rpartition(":")[2]], capture_output=True, text=True)
    assert taken.returncode == 2 and "Choose another with --port" in taken.stderr
    with subprocess.Popen([*command, "0"], stdout=subprocess.PIPE) as process:
        try:
            said = json.loads(process.stdout.readline())
            request = Request(f"{said['url']}/api/v2/dags/orders", headers={"Authorization": f"Bearer {said['token']}"})
            with urlopen(request) as response:
                assert json.load(response)["dag_id"] == "orders"
        finally:
            process.terminate()
    assert process.returncode == 0

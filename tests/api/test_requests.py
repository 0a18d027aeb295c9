"""What the client cannot send or does not show: bad input, hidden secrets and a log in pages."""

import json

import pytest

RUNS = "/api/v2/dags/orders/dagRuns"


@pytest.fixture(scope="module")
def run(served):
    return f"{RUNS}/{served.run('orders', token='t-456', nested={'password': 'p-789', 'user': 'me'}).run_id}"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "words"),
    [
        ("GET", "/api/v2/dags/order", None, 404, "Did you mean 'orders'"),
        ("GET", f"{RUNS}/none", None, 404, "has no run 'none'"),
        ("GET", f"{RUNS}/{'x' * 5000}", None, 404, "as long as"),
        ("GET", "/api/v2/connections", None, 404, "has no GET"),
        ("DELETE", "/api/v2/dags/orders", None, 405, "has no DELETE"),
        ("GET", "/api/v2/dags?limit=-1", None, 422, "limit cannot be"),
        ("GET", "/api/v2/dags?is_favorite=true", None, 422, "does not support"),
        ("GET", f"{RUNS}?logical_date_gte=yesterday", None, 422, "logical_date_gte cannot be"),
        ("GET", f"{RUNS}?state=done", None, 422, "state cannot be"),
        ("GET", f"{RUNS}?order_by=colour", None, 422, "cannot be ordered"),
        ("POST", RUNS, b"{", 422, "truncated"),
        ("POST", RUNS, b'{"conf": {"a": "\xff"}}', 422, "Invalid UTF-8"),
        ("POST", RUNS, {"conf": []}, 422, "conf"),
        ("POST", RUNS, {"execution_date": "2026-01-01"}, 422, "execution_date"),
        ("POST", RUNS, {"run_after": "2030-01-01T00:00:00Z"}, 422, "does not support run_after"),
        ("POST", RUNS, {"logical_date": "0001-01-01T00:00:00+14:00"}, 400, "outside the calendar"),
        ("POST", RUNS, {"dag_run_id": "a b"}, 400, "A run id is"),
        ("POST", "/api/v2/dags/form/dagRuns", {"conf": {"size": 0}}, 400, "'size'"),
        ("POST", "/api/v2/variables", {"key": "/airflow/connections/db", "value": ""}, 400, "slash"),
        ("GET", "RUN/taskInstances/load/logs/9", None, 404, "no try 9"),
        ("GET", "RUN/taskInstances/load/logs/1?token=abc", None, 400, "no place in a log"),
        ("GET", "RUN/taskInstances/load/7", None, 404, "no map indexes"),
        ("PATCH", "RUN/taskInstances/load", {"new_state": "running"}, 422, "running"),
        ("POST", "/api/v2/dags/orders/clearTaskInstances", {"task_ids": ["lod"]}, 404, "no task 'lod'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_explained_in_airflows_shapes(call, run, method, path, body, status, words):
    reply = call(method, path.replace("RUN", run), body)
    detail = reply.body["detail"]
    assert reply.status == status
    assert words in (detail[0]["msg"] if status == 422 else detail)
    assert status != 422 or detail[0].keys() == {"loc", "msg", "type"}


def test_a_run_id_that_is_taken_is_a_conflict(call, run):
    assert call("POST", RUNS, {"dag_run_id": run.rpartition("/")[2]}).status == 409


def test_an_empty_list_of_tasks_clears_none(call, run):
    body = {"task_ids": [], "only_failed": False, "dry_run": False}
    assert call("POST", "/api/v2/dags/orders/clearTaskInstances", body).body["total_entries"] == 0
    assert call("GET", run).body["state"] == "success"


def test_secrets_are_hidden_until_they_are_asked_for(call, run):
    xcom, page = (
        f"{run}/taskInstances/extract/xcomEntries/return_value",
        run.replace("/api/v2", "/ui").replace("dagRuns", "runs"),
    )
    assert call("GET", run).body["conf"] == {"token": "***", "nested": {"password": "***", "user": "me"}}
    assert call("GET", xcom).body["value"] == {"rows": 3, "api_key": "***", "day": "2026-01-01"}
    for path in (RUNS, page, f"{page}/details", f"{page}/tasks/extract/values", "/ui/dags/form"):
        reply = call("GET", path)
        assert reply.status == 200
        assert not any(secret in json.dumps(reply.body) for secret in ("t-456", "p-789", "k-123", "hunter2"))
    assert call("GET", f"{xcom}?reveal=true").body["value"]["api_key"] == "k-123"
    assert call("GET", f"{run}?reveal=true").body["conf"]["token"] == "t-456"


def test_a_running_tasks_log_continues_from_its_token(call, served):
    gate = served.gate()
    run = served.start("slow", gate=str(gate))
    log = f"/api/v2/dags/slow/dagRuns/{run.run_id}/taskInstances/wait/logs/1"
    served.until(lambda: call("GET", log).body.get("content"))
    first = call("GET", log, Accept="application/x-ndjson")
    assert json.loads(first.body) == {"event": "before the gate"}
    gate.touch()
    served.ended(run)
    rest = call("GET", f"{log}?token={first.headers['Airflow-Continuation-Token']}").body
    assert (rest["content"][0], rest["continuation_token"]) == ({"event": "after the gate"}, None)

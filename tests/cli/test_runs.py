import os
import re
import subprocess

import pytest

ETL = """
    with DAG("NAME", params={"rows": 6}):
        @task
        def extract(params):
            return params["rows"]

        @task
        def divide(rows):
            print("dividing", rows)
            return rows / DIVISOR

        divide(extract()) >> BashOperator(task_id="load", bash_command="echo {{ ds }} {{ var.value.get('token', '') }}")
"""
HELD = """
    with DAG("NAME", max_active_runs=1):
        @task
        def hold():
            print("pid", os.getpid())
            while not Path("GATE").exists():
                time.sleep(0.05)
            print("let go")

        hold() >> EmptyOperator(task_id="after")
"""


@pytest.fixture
def etl(serve, request):
    name = request.node.name[:40]

    def put(divisor):
        serve(name, ETL.replace("NAME", name).replace("DIVISOR", str(divisor)))
        return name

    return put


@pytest.fixture
def held(serve, server, cli, request, tmp_path):
    """A DAG whose run `r` is in its first task, and stays there until the gate is made."""
    name = request.node.name[:40]
    serve(name, HELD.replace("NAME", name).replace("GATE", str(tmp_path / "gate")))
    cli("trigger", name, "-r", "r")
    server.until(lambda: cli.states(name, "r")["hold"] == "running")
    yield name
    (tmp_path / "gate").touch()


def test_from_a_failure_to_its_log_to_a_rerun_on_fixed_code(cli, etl):
    dag = etl(0)
    assert "ZeroDivisionError" in cli("trigger", dag, "--wait", "-r", "r", status=1).out
    (cause,) = cli.json("why", dag, "latest", "load")["because"]
    assert cause["command"] == f"tidewheel logs {dag} r divide"
    assert cli("logs", dag).out.startswith("==> divide <==\ndividing 6\n")

    etl(2)
    advice = cli("clear", dag, "r", "divide", "--dry-run").err
    assert "--downstream" in advice and "--newest" in advice
    cli("clear", dag, "r", "--only-failed", status=2)
    assert cli.states(dag, "r") == {"extract": "success", "divide": "failed", "load": "upstream_failed"}
    cli("clear", dag, "r", "--only-failed", "--yes", "--wait", status=1)
    run = cli.json("clear", dag, "r", "--only-failed", "--newest", "--yes", "--wait")
    assert [(task["state"], task["tries"]) for task in run["tasks"]] == [("success", 1), ("success", 3), ("success", 1)]
    assert "ZeroDivisionError" in cli("logs", dag, "r", "divide", "--try", "1").out
    assert "ZeroDivisionError" not in cli("logs", dag, "r", "divide").out


def test_clear_selects_by_relation_pattern_and_date(cli, etl):
    dag = etl(1)
    for day in ("01", "02", "03"):
        cli("trigger", dag, "--date", f"2026-03-{day}T10:00", "-r", day, "--wait")

    def chosen(*words):
        tasks = cli.json("tasks", "clear", dag, *words, "--dry-run")["tasks"]
        return [f"{task['run_id']} {task['task_id']}" for task in tasks]

    assert chosen("2026-03-02", "divide", "--upstream") == ["02 extract", "02 divide"]
    assert chosen("latest", "divide", "--downstream") == ["03 divide", "03 load"]
    assert chosen("-t", "^lo", "--from", "2026-03-01", "--to", "2026-03-02") == ["01 load", "02 load"]
    assert chosen("01", "-t", "nothing") == chosen("01", "--only-failed") == []
    assert "Name one run" in cli("clear", dag, "--yes", status=2).err
    assert "already succeeded" in cli("cancel", dag, "01", status=2).err


def test_what_would_be_lost_or_misread_is_refused(cli, etl):
    dag = etl(1)
    cli("trigger", dag, "-e", "2026-03-01", "-r", "r", "--wait")
    for name in ("latest", "~", ".."):
        assert "cannot name a run" in cli("trigger", dag, "-r", name, status=2).err
    assert "too large" in cli("trigger", dag, "-c", '{"n": 1e999}', status=2).err
    for words in (("trigger", dag, "-c", r'{"n": "\ud800"}'), ("logs", dag, "caf\udce9")):
        assert "UTF-8" in cli(*words, status=2).err
    for command in (["clear"], ["mark", "failed"]):
        assert "no map index 3" in cli(*command, dag, "r", "load", "--map-index", 3, "--yes", status=2).err
    assert [(run["run_id"], run["state"]) for run in cli.json("dags", "list-runs", dag)] == [("r", "success")]


def test_a_task_is_tried_and_rendered_with_no_record_kept(cli, etl):
    dag = etl(4)
    cli("variables", "set", "token", "hunter22")
    cli("trigger", dag, "-c", '{"rows": 10}', "--wait")
    assert cli.json("tasks", "test", dag, "divide", "latest")["return_value"] == 2.5
    assert cli.json("tasks", "render", dag, "load", "2026-05-04")["bash_command"] == "echo 2026-05-04 ***"
    assert "TypeError" in cli.json("tasks", "test", dag, "divide", status=1)["error"]
    assert [task["tries"] for task in cli.json("tasks", "list", dag)] == [1, 1, 1]
    assert len(cli.json("dags", "list-runs", dag)) == 1


def test_follow_prints_a_running_task_to_its_end(cli, held, server, tmp_path):
    with server.start("logs", held, "r", "hold", "-f", stdout=subprocess.PIPE) as following:
        assert following.stdout.readline().startswith("pid")
        (tmp_path / "gate").touch()
        assert following.stdout.readline() == "let go\n"
        assert following.wait() == 0


def test_cancel_kills_the_task_and_admits_the_queued_run(cli, held, server):
    def is_dead(pid):
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return True
        return False

    pid = int(server.until(lambda: re.search(r"pid (\d+)", cli("logs", held, "r", "hold").out))[1])
    cli("trigger", held, "-r", "next")
    assert cli.json("why", held, "next")["sentence"].endswith("room in max_active_runs (1 of 1 taken, by r).")
    assert cli.json("why", held, "r", "after")["because"][0]["code"] == "running"
    assert cli.json("cancel", held, "r")["state"] == "failed"
    server.until(lambda: is_dead(pid) and cli.states(held, "next")["hold"] == "running")
    assert cli.states(held, "r") == {"hold": "failed", "after": "skipped"}


def test_mark_settles_a_running_task_and_the_run_goes_on(cli, held):
    marked = cli.json("mark", "success", held, "r", "hold", "--yes")["tasks"]
    assert [(task["task_id"], task["was"]) for task in marked] == [("hold", "running")]
    assert cli.json("watch", held)["state"] == "success"


def test_control_characters_do_nothing_to_a_terminal(cli, serve):
    noise = "\x1b]0;title\x07\x1b[2J\x9b1A\rover\u202e[red]"
    serve(
        "noisy",
        f"""
        with DAG("noisy", description={noise!a}, tags=[{noise!a}], params={{"p": {noise!a}}}):
            @task
            def shout(params):
                print(params["p"])
                raise ValueError(params["p"])
            shout()
            BashOperator(task_id="env", bash_command="true", env={{"P": "{{{{ params.p }}}}"}})
        """,
    )
    cli("pools", "set", "noisy", "1", noise)
    cli("connections", "add", "noisy", "--conn-type", "a", "--conn-description", noise)
    said = [
        cli("trigger", "noisy", "--wait", status=1),
        *(cli(*words, "noisy") for words in (["logs"], ["why"], ["dags", "show"], ["tasks", "list"], ["pools", "get"])),
        cli("connections", "list"),
        cli("tasks", "test", "noisy", "shout", status=1),
        cli("logs", "noisy", noise, status=2),
        cli("logs", "noisy", "--json"),
    ]
    for out, err in said:
        assert "title" in out + err and "[red]" in out + err
        assert (out + err).replace("\n", "").isprintable()
    assert noise in cli.json("logs", "noisy")["log"]

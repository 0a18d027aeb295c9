"""`tidewheel run`, `check` and `plan` as real processes."""

import os
import pty
import signal
import subprocess

import pytest
from tests.runner.harness import gone, wheel, zipped

PAIR = """
with DAG("pair", schedule=None):
    @task
    def first(ds, dag_run):
        print("working \\x1b[2J")
        return [ds, dag_run.conf]
    @task(retries=1, retry_delay=timedelta(hours=1))
    def second(value):
        if value[1].get("fail"):
            raise ValueError("no good")
    second(first())
"""


def test_run_prints_logs_and_a_closing_table(project):
    project.write({"pair.py": PAIR})
    said = project.cli("run", "pair.py", "--conf", '{"fail": 1}', "--skip-waits", status=1)
    assert "first | working \\x1b[2J" in said
    assert "second | ValueError: no good" in said
    assert ("Try 1 of 2 failed" in said, "Try 2 of 2" in said) == (True, False)
    assert [line.split()[:3] for line in said.splitlines()[-3:-1]] == [
        ["first", "success", "1"],
        ["second", "failed", "2"],
    ]
    assert sorted(os.listdir(project.path)) == [".cache", "pair.py"]


def test_tasks_that_start_together_do_not_each_import_the_files_libraries(project):
    wide = """
import sys
was_warm = "xml.dom.pulldom" in sys.modules
import xml.dom.pulldom
with DAG("wide", schedule=None):
    for n in range(4):
        task(lambda: was_warm, task_id=f"t{n}")()
"""
    project.write({"wide.py": wide})
    assert project.cli("run", "wide.py").count("true") == 4


def test_plan_says_what_starts_a_dag(project):
    schedule = "[Asset('x') & Asset('y'), OnFile('raw/*', bucket='lake')]"
    project.write({"d.py": f"from tidewheel import Asset, OnFile\nd = DAG('d', schedule={schedule})"})
    assert project.cli("plan", "d.py").splitlines()[0] == "d: on file s3://lake/raw/*; on assets x & y"


def test_run_shows_progress_on_a_terminal(project):
    project.write({"pair.py": PAIR})
    project.environ["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    with project.start("run", "pair.py", "--conf", '{"fail": 1}', stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"second up_for_retry for " not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
    os.close(ours)
    assert b"1/2 done" in shown
    assert process.returncode == 130


def test_the_locale_changes_no_result(project):
    dag = "from tidewheel import *\r\nwith DAG('d', schedule=None): BashOperator(task_id='t', bash_command='echo é')"
    project.write({"d.py": dag.encode("utf-8-sig")})
    project.environ |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert project.json("run", "d.py")["tasks"][0]["return_value"] == "é"
    assert "t | \\xe9" in project.cli("run", "d.py")


def test_run_as_json(project):
    project.write({"pair.py": PAIR})
    run = project.json("run", "pair.py", "--date", "2025-03-01", "--conf", '{"a": 1}')
    assert (run["state"], run["logical_date"]) == ("success", "2025-03-01T00:00:00+00:00")
    assert [(task["task_id"], task["map_index"], task["return_value"]) for task in run["tasks"]] == [
        ("first", -1, ["2025-03-01", {"a": 1}]),
        ("second", -1, None),
    ]


def test_one_file_runs_in_its_project_and_nothing_else_there_is_read(project):
    dag = """
    import leaf, common, zipped
    with DAG("d", schedule=None):
        task(lambda: [__file__, leaf.VERSION, common.NAME, zipped.NAME], task_id="t")()
    """
    project.write({"dags/team/d.py": dag, "dags/common.py": "NAME = 'common'", "dags/bomb.py": "DAG; time.sleep(600)"})
    project.write({"plugins.zip": zipped({"zipped.py": "NAME = 'zipped'"}), **wheel("leaf")})
    project.write({"requirements.txt": "--no-index\n-f wheels\nleaf"})
    with open(project.path / "dags/huge.bin", "wb") as huge:
        huge.truncate(2**36)
    expected = [str(project.path / "dags/team/d.py"), "1.0", "common", "zipped"]
    assert project.json("run", "dags/team/d.py")["tasks"][0]["return_value"] == expected
    # Were the requirements resolved again, this setting would make uv fail.
    project.environ["UV_RESOLUTION"] = "no such thing"
    assert project.json("check", "dags/team/d.py")["files"][0]["verdict"] == "runs"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.py"], "no file or folder absent.py"),
        (["check", "notes.txt"], "not a Python file"),
        (["run", "."], "Name one after the path: a, b"),
        (["plan", "two.py", "c"], "no DAG 'c'"),
        (["run", "two.py", "a", "--conf", "[1]"], "must be a JSON object"),
        (["dev", "two.py"], "no folder two.py"),
    ],
)
def test_bad_usage_is_one_sentence_and_status_2(project, arguments, words):
    project.write({"two.py": "a, b = DAG('a', schedule=None), DAG('b', schedule=None)", "notes.txt": ""})
    assert words in project.cli(*arguments, status=2)


def test_each_bad_file_gives_its_line_and_harms_no_other(project):
    bad = {
        "syntax.py": ("DAG(", 2, "SyntaxError"),
        "cycle.py": (
            "with DAG('c', schedule=None):\n  a, b = [EmptyOperator(task_id=x) for x in 'ab']\n  a >> b >> a",
            4,
            "cycle",
        ),
        "twice.py": ("\nd = DAG('good', schedule=None)", 2, "already used in good.py"),
        "cron.py": ("d = DAG('k', schedule='61 * * * *', start_date=datetime(2025, 1, 1))", 2, "61"),
        "argument.py": ("with DAG('u', schedule=None):\n  EmptyOperator(task_id='t', retires=1)", 3, "'retries'"),
        "hangs.py": ("DAG\ntime.sleep(600)", 3, "did not finish loading"),
        "exits.py": ("DAG\nos._exit(3)", 3, "exit status 3"),
    }
    project.write({name: source for name, (source, _, _) in bad.items()})
    project.write({"good.py": "d = DAG('good', schedule=None)", "airflow.cfg": "[core]\ndagbag_import_timeout = 3"})
    report = project.json("check", ".", status=1)
    assert [dag["dag_id"] for dag in report["dags"]] == ["good"]
    found = {each["file"]: (each["line"], bad[each["file"]][2] in each["message"]) for each in report["errors"]}
    assert found == {name: (line, True) for name, (_, line, _) in bad.items()}


def test_check_gives_verdicts_and_strict_fails_on_them(project):
    dag = "with DAG('d', schedule=None): BashOperator(task_id='t', bash_command='git pull; aws s3 ls')"
    project.write({"dags/d.py": dag, "requirements.txt": "awscli"})
    said = project.cli("check", "dags")
    assert "d.py: cannot work as is (the command git); needs package awscli" in said
    assert "warning: dags/d.py:2: Lambda has no git command." in said
    assert "requirements.txt: This lies beside dags/" in said
    project.cli("check", "dags", "--strict", status=1)


def test_check_refuses_a_folder_that_could_not_be_uploaded(project):
    with open(project.path / "data.bin", "wb") as huge:
        huge.truncate(2**36)
    (error,) = project.json("check", ".", status=1)["errors"]
    assert (error["file"], "Keep data outside" in error["message"]) == ("data.bin", True)


def test_plan_lists_what_is_due(project):
    project.write({"d.py": "d = DAG('d', schedule='@daily', start_date=datetime(2025, 1, 1), catchup=True)"})
    plan = project.json("plan", "d.py", "--now", "2025-01-11T12:00", "-n", "2")
    assert plan["due_count"] == 10
    assert [(run["logical_date"][:10], run["run_after"][:10]) for run in plan["runs"]] == [
        ("2025-01-01", "2025-01-02"),
        ("2025-01-02", "2025-01-03"),
    ]
    assert "Unpausing it would start 10 runs" in project.cli("plan", "d.py", "--now", "2025-01-11T12:00")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("source", ["with DAG('d', schedule=None): task(hang)()", "DAG; hang()"], ids=["task", "file"])
def test_an_interrupt_leaves_no_process_and_no_files(project, source, number):
    hang = f"def hang():\n  Path('{project.path}/pid').write_text(str(os.getpid()))\n  time.sleep(600)\n"
    project.write({"d.py": hang + source, "pid": "", "tmp/.keep": ""})
    project.environ["TMPDIR"] = str(project.path / "tmp")
    with project.start("run", "d.py", stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        pid = int(project.until((project.path / "pid").read_text))
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert (process.returncode, gone(pid), os.listdir(project.path / "tmp")) == (130, True, [".keep"])

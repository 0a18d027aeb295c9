"""Functions that run in another Python. The one package that is installed is made here."""

import sys
import zipfile

import pytest

import tidewheel as tw


@pytest.fixture
def wheels(tmp_path):
    with zipfile.ZipFile(tmp_path / "greeting-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "WORD = 'hello'\nclass Own: ...")
        wheel.writestr("greeting-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")
        wheel.writestr("greeting-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeting-1.0.dist-info/RECORD", "")
    return {"index_urls": [], "pip_install_options": [f"--find-links {tmp_path}"]}


def test_an_environment_of_its_own(bench, wheels):
    @tw.task.virtualenv(
        requirements=["greeting==1.0"], system_site_packages=False, env_vars={"WHO": "{{ task.task_id }}"}, **wheels
    )
    def greet(number: "Undefined", ds=None, **context):  # noqa: F821
        import importlib.util
        import os

        import greeting

        indented = """
        """
        return [greeting.WORD, os.environ["WHO"], number, ds, len(indented), importlib.util.find_spec("jinja2")]

    run = bench.alone(lambda: greet.expand(number=[1, 2]))
    assert run.results["greet"] == [["hello", "greet", n, "2026-03-02", 9, None] for n in (1, 2)], run.errors


def test_system_packages_include_airflows_names(bench, wheels):
    def look(logical_date, params):
        from airflow.macros import ds_add

        return [ds_add(logical_date.to_date_string(), params["days"]), virtualenv_string_args]  # noqa: F821

    options = {"requirements": "apache-airflow==2.9.0\ngreeting", "string_args": ["a"], "params": {"days": 1}, **wheels}
    run = bench.alone(lambda: tw.PythonVirtualenvOperator(task_id="t", python_callable=look, **options))
    assert run.results["t"] == ["2026-03-03", ["a"]], run.errors


def test_with_system_packages_it_has_variables_and_connections(bench):
    @tw.task.virtualenv
    def look():
        from airflow.hooks.base import BaseHook
        from airflow.models import Variable

        Variable.set("seen", Variable.get("region"))
        print("The password is", BaseHook.get_connection("db").password)

    bench.variables.set("region", "north")
    bench.connect("db", "postgres://etl:hunter2-hunter2@db")
    run = bench.alone(look)
    assert bench.vault.get("variable", "seen") == "north", run.errors
    assert "The password is ***" in run.log("look")


def test_endings(bench, wheels):
    def raises():
        raise ValueError("no rows")

    def leaves():
        raise SystemExit(7)

    def returns_its_own():
        import greeting

        return greeting.Own()

    def make():
        tw.task.external_python(python=sys.executable)(raises)()
        tw.task.external_python(python=sys.executable, skip_on_exit_code=7)(leaves)()
        tw.task.external_python(python="/no/python", task_id="absent")(leaves)()
        tw.task.virtualenv(requirements=["greeting==2"], task_id="unresolved", **wheels)(leaves)()
        tw.task.virtualenv(requirements=["greeting"], **wheels)(returns_its_own)()
        branch = tw.task.branch_external_python(python=sys.executable)(choose)()
        branch >> [tw.EmptyOperator(task_id=name) for name in ("left", "right")]

    run = bench.alone(make)
    assert [run.states[name] for name in ("leaves", "left", "right")] == ["skipped", "success", "skipped"]
    assert run.errors["raises"].endswith("ValueError: no rows")
    assert f'"{__file__}", line {raises.__code__.co_firstlineno + 1}, in raises' in run.log("raises")
    assert "no Python at /no/python" in run.errors["absent"]
    assert "greeting==2" in run.errors["unresolved"]
    assert "needs greeting" in run.errors["returns_its_own"]


def choose():
    return "left"

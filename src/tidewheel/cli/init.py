"""`tidewheel init`: a project to start from."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tidewheel.cli.common import AsJson, print_json, say
from tidewheel.errors import BadInput

_FILES = {
    "dags/hello.py": '''\
"""Runs each morning, and whenever you trigger it."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

with DAG("hello", schedule="0 6 * * *", params={"name": "world"}, is_paused_upon_creation=False):

    @task
    def extract():
        return [3, 5, 8]

    @task
    def total(numbers):
        return sum(numbers)

    greet = BashOperator(task_id="greet", bash_command='echo "Hello, $NAME"', env={"NAME": "{{ params.name }}"})
    total(extract()) >> greet
''',
    "dags/orders.py": '''\
"""Runs whenever a CSV file arrives under orders/ in the inbox."""

from tidewheel import DAG, OnFile, task

with DAG("orders", schedule=OnFile("orders/*.csv")):

    @task
    def load(dag_run):
        return [event["key"] for event in dag_run.conf["events"]]

    load()
''',
    "dags/requirements.txt": "# Packages and Airflow providers that your DAGs import, one a line.\n",
    ".gitignore": "__pycache__/\n.tidewheel/\n.venv/\ncdk.out/\ninbox/\n",
}
_NEXT = """\
  tidewheel check dags                    see that the DAGs load
  tidewheel dev dags                      schedule and run them on this machine
  tidewheel deploy                        create a stack in your AWS account
  tidewheel push dags --stack Tidewheel   run them there"""


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="It is created if need be.")] = Path(),
    as_json: AsJson = False,
) -> None:
    """Start a project. No file is overwritten, and a dags folder that has files gets no examples."""
    from tidewheel.local.home import NAME, Home

    has_dags = any((folder / "dags").glob("*"))
    created = [name for name in _FILES if not ((folder / name).exists() or (has_dags and name.startswith("dags/")))]
    try:
        for name in ("dags", "inbox"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        for name in created:
            (folder / name).write_text(_FILES[name])
    except OSError as error:
        raise BadInput(f"Cannot write {error.filename}: {error.strerror}.") from None
    # So that Variables and Connections can be set before the first `dev`.
    Home(folder / NAME).close()
    if as_json:
        return print_json({"folder": str(folder.resolve()), "created": created})
    for name in created:
        say(f"+ {folder / name}", "green")
    move = "" if folder.resolve() == Path.cwd() else f"  cd {shlex.quote(str(folder))}\n"
    return say(f"Next:\n{move}{_NEXT}")

"""The layouts that teams already have."""

import io
import os
import zipfile

import pytest

from tidewheel.testing import DagBag

DAG = """
from airflow import DAG
from airflow.operators.bash import BashOperator
{imports}
with DAG({name!r}, schedule=None, {options}):
    BashOperator(task_id="t", bash_command={command})
"""


def dag(name="d", imports="", command="'true'", options=""):
    return DAG.format(name=name, imports=imports, command=command, options=options)


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return data.getvalue()


def printed(tidewheel, root):
    tidewheel.load(root)
    run = tidewheel.run("d")
    return run.results["t"] or run.errors["t"]


WORD = "WORD = 'found'"
LAYOUTS = {
    "sibling": {"d.py": dag(imports="from common import WORD"), "common.py": WORD},
    "dags package, uploaded bare": {"d.py": dag(imports="from dags.common import WORD"), "common.py": WORD},
    "dags package": {"dags/d.py": dag(imports="from dags.lib.common import WORD"), "dags/lib/common.py": WORD},
    "from a subfolder": {"dags/team/d.py": dag(imports="from lib.common import WORD"), "dags/lib/common.py": WORD},
    "plugins": {"dags/d.py": dag(imports="from hooks.mine import WORD"), "plugins/hooks/mine.py": WORD},
    "plugins by name": {"dags/d.py": dag(imports="from plugins.mine import WORD"), "plugins/mine.py": WORD},
    "include": {"dags/d.py": dag(imports="from include.mine import WORD"), "include/mine.py": WORD},
    "MWAA": {"dags/d.py": dag(imports="from hooks.mine import WORD"), "plugins.zip": zipped({"hooks/mine.py": WORD})},
}


@pytest.mark.parametrize("files", LAYOUTS.values(), ids=LAYOUTS)
def test_helpers_import(tidewheel, write, files):
    files = {name: text.replace("'true'", "f'echo {WORD}'") if "d.py" in name else text for name, text in files.items()}
    assert printed(tidewheel, write(files)) == "found"


@pytest.mark.parametrize(
    ("options", "script"),
    [
        ("", "dags/scripts/say.sh"),
        ("template_searchpath='include'", "include/scripts/say.sh"),
        ("template_searchpath=['/opt/airflow/include']", "include/scripts/say.sh"),
        ("template_searchpath='/usr/local/airflow/dags/more'", "dags/more/scripts/say.sh"),
    ],
)
def test_template_files_are_found_as_people_save_them(tidewheel, write, options, script):
    files = {"dags/d.py": dag(command="'scripts/say.sh'", options=options), script: b"\xef\xbb\xbfecho {{ 6 * 7 }}\r\n"}
    assert printed(tidewheel, write(files)) == "42"


def test_the_commands_in_bin_and_the_macros_of_plugins(tidewheel, write):
    plugin = (
        "from airflow.plugins_manager import AirflowPlugin\ndef word(): return 'found'\n"
        "class Mine(AirflowPlugin):\n    name = 'mine'\n    macros = [word]"
    )
    archive = zipped({"mine.py": plugin, "bin/say": "#!/bin/sh\necho $1"})
    root = write({"dags/d.py": dag(command="'say {{ macros.mine.word() }}'"), "plugins.zip": archive})
    assert printed(tidewheel, root) == "found"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: ("# coding: latin-1" + text).encode("latin-1"),
    ],
    ids=["BOM", "CRLF", "coding line"],
)
def test_a_file_loads_as_python_loads_it(tidewheel, write, save):
    assert printed(tidewheel, write({"d.py": save(dag(command="'echo día'"))})) == "día"


@pytest.mark.parametrize(
    ("ignore", "settings"),
    [
        (b"\xef\xbb\xbf^old/\r\n# note\r\n_test\\.py$\r\n", ""),
        (b"old/\n*_test.py\n", "[tidewheel]\nairflow_version = 3"),
        (b"a\\\nold/\n*_test.py\n", ""),
    ],
    ids=["regexp", "glob", "no pattern"],
)
def test_airflowignore(write, ignore, settings):
    files = {f"dags/{name}.py": dag(name.replace("/", ".")) for name in ("kept", "old/gone", "a_test", "new/b_test")}
    bag = DagBag(write(files | {"dags/.airflowignore": ignore, "airflow.cfg": settings}))
    assert (bag.dag_ids, bag.import_errors) == (["kept"], {})


def test_a_link_that_loops_hides_no_other_file(write):
    root = write({"a.py": dag("a")})
    (root / "loop.py").symlink_to("loop.py")
    assert DagBag(root).dag_ids == ["a"]


def test_factories_and_imported_dags(write):
    factory = "from airflow import DAG\ndef make(name):\n    with DAG(name, schedule=None) as dag:\n        return dag"
    root = write(
        {
            "factory.py": factory,
            "many.py": "# airflow DAG\nfrom factory import make\nfor name in 'ab': globals()[name] = make(name)",
            "other.py": "# airflow DAG\nfrom factory import make\nfrom many import a\nmake('c')",
        }
    )
    bag = DagBag(root)
    assert ({name: os.path.basename(dag.fileloc) for name, dag in bag.dags.items()}, bag.import_errors) == (
        {"a": "many.py", "b": "many.py", "c": "other.py"},
        {},
    )


def test_a_broken_helper_is_named_and_other_files_load(write):
    root = write({"a.py": dag("a", "import helper"), "helper.py": "x = 1\n1 / 0", "b.py": dag("b"), "c.py": dag("b")})
    bag = DagBag(root)
    assert bag.dag_ids == ["b"]
    assert bag.import_errors[str(root / "a.py")].startswith("helper.py:2: While loading a.py, line 4")
    assert "b.py has a DAG 'b' too" in bag.import_errors[str(root / "c.py")]


@pytest.mark.parametrize(("file", "content"), [("plugins.zip", b"not a zip"), ("airflow.cfg", b"no section")])
def test_a_damaged_file_of_the_folder_is_named(write, file, content):
    [error] = DagBag(write({"dags/d.py": dag(), file: content})).import_errors.values()
    assert error.startswith(file)


def test_a_zipped_dag_is_not_passed_over_in_silence(write):
    bag = DagBag(write({"dags/packed.zip": zipped({"d.py": dag()}), "dags/data.zip": zipped({"a.csv": "1"})}))
    [error] = bag.import_errors.values()
    assert error.startswith("dags/packed.zip")
    assert "Unpack" in error


def test_cluster_policies_change_refuse_and_leave_out(write):
    policies = """
        from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation

        def dag_policy(dag):
            if dag.dag_id == "beta":
                raise AirflowClusterPolicySkipDag
            if not dag.tags:
                raise AirflowClusterPolicyViolation("Give it a tag.")

        def task_policy(task):
            task.retries = 7
    """
    files = {"dags/a.py": dag("good", options="tags=['t']"), "dags/b.py": dag("beta"), "dags/c.py": dag("bare")}
    bag = DagBag(write(files | {"config/airflow_local_settings.py": policies}))
    assert {name: graph.nodes[0].retry.retries for name, graph in bag.graphs.items()} == {"good": 7}
    assert list(bag.import_errors.values()) == ["dags/c.py:5: While loading dags/c.py: Give it a tag."]

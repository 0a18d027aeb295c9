"""Loads the DAG files in a folder of checkouts, on real Airflow and by `tidewheel check`, and lists what differs.

The files are other people's code, so cut the network off. Install what they import beforehand, in this Python and in
each Airflow's, since their requirements files are not read:

unshare -rn python -m tests.airflow.compare_repositories CHECKOUTS AIRFLOW_2_VENV AIRFLOW_3_VENV --keep FOLDER
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.airflow import real

DEFINES_DAG = re.compile(r"\bDAG\(|@dag\b|@asset\b|\bglobals\(\)|\bbuild_\w*dag\(|dagfactory")
LEFT_OUT = re.compile(
    r"(?m)^\s*(from|import) (airflow\.providers\.)?(google|microsoft\.azure|azure|cncf|kubernetes|docker)\b"
)
STAND_INS = {
    r"""Variable\.get\(\s*(?:key=)?['"]([\w.-]+)['"]\s*(?:,\s*deserialize_json=True\s*)?\)""": ("AIRFLOW_VAR_", "1"),
    r"""get_connection\(\s*['"]([\w.-]+)['"]""": ("AIRFLOW_CONN_", "http://user:secret@127.0.0.1:9/schema"),
    r"""environ\[['"](?!AIRFLOW|PATH|HOME|AWS)([A-Z_0-9]+)['"]\]""": ("", "1"),
}
"""What files read as they load, and the value that both sides give them."""


def projects(checkout):
    """A project is the folder that holds `dags/`, or the one above its package. Any other file's is its own folder."""
    sources = {path: path.read_text(errors="replace") for path in sorted(checkout.rglob("*.py")) if path.is_file()}
    environment = dict(real.NO_AWS)
    for pattern, (prefix, value) in STAND_INS.items():
        environment |= {prefix + name.upper(): value for text in sources.values() for name in re.findall(pattern, text)}
    for path in checkout.rglob("*variables*.json"):
        for name, value in json.loads(path.read_text()).items():
            environment[f"AIRFLOW_VAR_{name.upper()}"] = value if isinstance(value, str) else json.dumps(value)
    files = defaultdict(list)
    for path, text in sources.items():
        is_test = re.search(r"(^|/)tests?[/_]", str(path.relative_to(checkout)))
        if DEFINES_DAG.search(text) and not LEFT_OUT.search(text) and not is_test:
            root = next((each.parent for each in path.parents if each.name == "dags"), path.parent)
            while root != checkout and re.search(rf"(?m)^from {re.escape(root.name)}\.", "".join(sources.values())):
                root = root.parent
            files[root].append(str(path.relative_to(root)))
    return [{"root": str(root), "files": names, "environment": environment} for root, names in files.items()]


def on_airflow(venv, found, kept):
    output = kept / f"{venv.name}.jsonl"
    if not output.exists():
        (kept / "projects.json").write_text(json.dumps(found))
        real.run_script(venv, "shapes.py", kept / "projects.json", output)
    return [json.loads(line) for line in output.read_text().splitlines()]


def on_tidewheel(project, path="."):
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, Path(project["root"]).name)
        shutil.copytree(project["root"], copy, symlinks=True, ignore=shutil.ignore_patterns("requirements.txt", ".git"))
        command = [sys.executable, "-m", "tidewheel", "check", copy / path, "--json"]
        environment = {"PATH": os.environ["PATH"], "HOME": scratch} | project["environment"]
        done = subprocess.run(command, env=environment, cwd=scratch, capture_output=True, text=True)
    if not done.stdout:
        raise SystemExit(f"tidewheel check failed on {project['root']}:\n{done.stderr}")
    return json.loads(done.stdout)


def fault(theirs, checked):
    ours = {dag["dag_id"]: dag for dag in checked["dags"] if dag["file"] == theirs["file"]}
    errors = [each["message"] for each in checked["errors"] if theirs["file"] in each["file"] + each["message"]]
    for dag_id, shape in theirs["dags"].items():
        if dag_id not in ours:
            return errors[0] if errors else f"{dag_id} was not found."
        for part, expected in shape.items():
            if odd := [
                each for each in expected + ours[dag_id][part] if (each in expected) != (each in ours[dag_id][part])
            ]:
                return f"{dag_id} differs in its {part}: {odd} {errors}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkouts", type=Path, help="a folder with a repository in each of its folders")
    parser.add_argument(
        "venvs", type=Path, nargs="+", help="virtual environments with Airflow; the first to load counts"
    )
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the answers; Airflow's are reused")
    parser.add_argument("--only", default="", help="a regular expression for the projects' paths")
    options = parser.parse_args()
    real.require_no_network()
    top, kept = options.checkouts.absolute(), options.keep.absolute()
    kept.mkdir(exist_ok=True)
    found = [project for checkout in sorted(top.iterdir()) for project in projects(checkout)]
    loaded = defaultdict(dict)
    for venv in options.venvs:
        rest = [
            each | {"files": [name for name in each["files"] if name not in loaded[each["root"]]]} for each in found
        ]
        for row in on_airflow(venv.absolute(), rest, kept):
            if row["dags"] and not row["errors"]:
                loaded[row["root"]][row["file"]] = row
    counted, same = Counter(), Counter()
    for project in (each for each in found if re.search(options.only, each["root"])):
        checked, place = on_tidewheel(project), Path(project["root"]).relative_to(top)
        (kept / f"check{project['root'].replace('/', '_')}.json").write_text(json.dumps(checked))
        for file, theirs in loaded[project["root"]].items():
            if (difference := fault(theirs, checked)) and "is already used in" in difference:
                # Airflow had the file alone, and so without another version of its DAG.
                difference = fault(theirs, on_tidewheel(project, file))
            if difference:
                print(f"{place / file}: {difference}", flush=True)
            counted[place.parts[0]] += 1
            same[place.parts[0]] += not difference
    for name, count in counted.items():
        print(f"{same[name]:4} of {count:4}  {name}")
    print(f"Airflow loads {counted.total()} of {sum(len(each['files']) for each in found)} files.")
    print(f"{same.total()} of those load here with the same tasks and edges ({same.total() / counted.total():.1%}).")


if __name__ == "__main__":
    main()

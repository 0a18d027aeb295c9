"""`DagBag`: the DAGs of a file or folder, as users' tests load them."""

import os
import sys
from datetime import timedelta
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from tidewheel.authoring.dag import DAG
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.settings import conf
from tidewheel.compat import folder
from tidewheel.compat.loading import load_file
from tidewheel.model.graph import Graph, Problem


class FileLoadStat(NamedTuple):
    file: str
    duration: timedelta
    dag_num: int
    task_num: int


class DagBag:
    def __init__(
        self, dag_folder: str | os.PathLike[str] | None = None, *_: Any, collect_dags: bool = True, **__: Any
    ) -> None:
        """Airflow's other arguments choose among its examples and its database, and we have neither."""
        self.dag_folder = Path(dag_folder or conf.get("core", "dags_folder", None) or _default_folder()).absolute()
        self.dags: dict[str, DAG] = {}
        self.graphs: dict[str, Graph] = {}
        self.import_errors: dict[str, str] = {}
        """By the path of the file."""
        self.dagbag_stats: list[FileLoadStat] = []
        if collect_dags:
            self.collect_dags(self.dag_folder)

    @property
    def dag_ids(self) -> list[str]:
        return list(self.dags)

    def size(self) -> int:
        return len(self.dags)

    def get_dag(self, dag_id: str, session: object = None) -> DAG | None:
        return self.dags.get(dag_id)

    def collect_dags(self, dag_folder: str | os.PathLike[str] | None = None, **_: Any) -> None:
        path = Path(dag_folder or self.dag_folder).absolute()
        if path.is_file():
            self.process_file(path)
        elif path.is_dir():
            root = _entered(path)
            for file in folder.dag_files(root):
                if (root / file).is_relative_to(path):
                    self._load(root, file)
        elif str(path) != os.devnull:
            raise AirflowException(f"There is no file or folder {path}. Pass the DAG folder as dag_folder.")

    def process_file(self, filepath: str | os.PathLike[str], **_: Any) -> list[DAG]:
        path = Path(filepath).absolute()
        root = _entered(path)
        return self._load(root, str(path.relative_to(root)))

    def _load(self, root: Path, file: str) -> list[DAG]:
        began = perf_counter()
        loaded = load_file(root, file)
        errors, found = list(loaded.parsed.errors), []
        for graph in loaded.parsed.graphs:
            dag = loaded.dags[graph.profile.dag_id]
            if (first := self.dags.get(dag.dag_id, dag)).fileloc != dag.fileloc:
                errors.append(Problem(file, dag.line, f"{first.fileloc} has a DAG {dag.dag_id!r} too. Rename one."))
            else:
                self.dags[dag.dag_id], self.graphs[dag.dag_id] = dag, graph
                found.append(dag)
        if errors:
            lines = (f"{each.file}{f':{each.line}' if each.line else ''}: {each.message}" for each in errors)
            self.import_errors[str(root / file)] = "\n".join(lines)
        took = timedelta(seconds=perf_counter() - began)
        self.dagbag_stats.append(FileLoadStat(f"/{file}", took, len(found), sum(dag.task_count for dag in found)))
        return found


def _entered(path: Path) -> Path:
    root = folder.root_of(path)
    if conf.get("core", "dags_folder", None) != str(folder.dags_folder(root)) or str(root) not in sys.path:
        folder.activate(root)
    return root


def _default_folder() -> Path:
    return Path(os.environ.get("AIRFLOW_HOME", ""), "dags")

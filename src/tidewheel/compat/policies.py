"""Cluster policies: the functions in `airflow_local_settings.py` that may change or refuse each DAG and task."""

from importlib import import_module
from importlib.util import find_spec

from tidewheel.authoring import scope
from tidewheel.authoring.dag import DAG
from tidewheel.authoring.exceptions import AirflowClusterPolicySkipDag

_MODULE = "airflow_local_settings"


class Policies:
    def __init__(self) -> None:
        settings = import_module(_MODULE) if find_spec(_MODULE) else None
        self._dag = getattr(settings, "dag_policy", None)
        self._task = getattr(settings, "task_policy", None) or getattr(settings, "policy", None)
        if hasattr(settings, "task_instance_mutation_hook"):
            scope.warn(f"task_instance_mutation_hook in {_MODULE}.py is never called. Do its work in task_policy.")

    def admit(self, dag: DAG) -> bool:
        """Raises for a DAG that breaks a policy, and is false for one that is to be left out."""
        try:
            if self._dag:
                self._dag(dag)
            if self._task:
                for task in dag.tasks:
                    self._task(task)
        except AirflowClusterPolicySkipDag:
            return False
        return True

"""Runs Airflow DAG files on AWS Lambda, and on a laptop.

The names that DAG files use are imported on first use, so that the engine and the command line load none of them.
"""

# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidewheel.authoring.asset_decorator import asset
    from tidewheel.authoring.assets import Asset, AssetAlias, Metadata
    from tidewheel.authoring.callbacks import BaseNotifier
    from tidewheel.authoring.connections import BaseHook, Connection
    from tidewheel.authoring.context import Context, get_current_context
    from tidewheel.authoring.dag import DAG, dag
    from tidewheel.authoring.decorators import setup, task, teardown
    from tidewheel.authoring.deferral.triggers import BaseTrigger, TriggerEvent
    from tidewheel.authoring.edges import Label, chain, chain_linear, cross_downstream
    from tidewheel.authoring.exceptions import AirflowException, AirflowFailException, AirflowSkipException
    from tidewheel.authoring.groups import TaskGroup, task_group
    from tidewheel.authoring.listeners import OnChange, OnFile, OnMessage, OnWebhook
    from tidewheel.authoring.masking import mask_secret
    from tidewheel.authoring.operator import BaseOperator
    from tidewheel.authoring.operators.bash import BashOperator
    from tidewheel.authoring.operators.branch import BaseBranchOperator, LatestOnlyOperator
    from tidewheel.authoring.operators.email import EmailOperator
    from tidewheel.authoring.operators.empty import EmptyOperator
    from tidewheel.authoring.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
    from tidewheel.authoring.operators.trigger_run import TriggerDagRunOperator
    from tidewheel.authoring.operators.virtualenv import ExternalPythonOperator, PythonVirtualenvOperator
    from tidewheel.authoring.params import Param
    from tidewheel.authoring.references import XComArg
    from tidewheel.authoring.sensors.base import BaseSensorOperator, PokeReturnValue
    from tidewheel.authoring.sensors.bash import BashSensor
    from tidewheel.authoring.sensors.external import ExternalTaskSensor
    from tidewheel.authoring.sensors.files import FileSensor
    from tidewheel.authoring.sensors.hdfs import HdfsSensor, WebHdfsSensor
    from tidewheel.authoring.sensors.python import PythonSensor
    from tidewheel.authoring.sensors.times import (
        DateTimeSensor,
        DayOfWeekSensor,
        TimeDeltaSensor,
        TimeSensor,
        WaitSensor,
    )
    from tidewheel.authoring.settings import conf
    from tidewheel.authoring.timetables import (
        AssetOrTimeSchedule,
        CronDataIntervalTimetable,
        CronTriggerTimetable,
        DeltaDataIntervalTimetable,
        DeltaTriggerTimetable,
        EventsTimetable,
        MultipleCronTriggerTimetable,
    )
    from tidewheel.authoring.variables import Variable

_MODULES = {
    "asset_decorator": "asset",
    "assets": "Asset AssetAlias Metadata",
    "callbacks": "BaseNotifier",
    "connections": "BaseHook Connection",
    "context": "Context get_current_context",
    "dag": "DAG dag",
    "decorators": "setup task teardown",
    "edges": "Label chain chain_linear cross_downstream",
    "exceptions": "AirflowException AirflowFailException AirflowSkipException",
    "groups": "TaskGroup task_group",
    "listeners": "OnChange OnFile OnMessage OnWebhook",
    "masking": "mask_secret",
    "operator": "BaseOperator",
    "operators.bash": "BashOperator",
    "operators.branch": "BaseBranchOperator LatestOnlyOperator",
    "operators.empty": "EmptyOperator",
    "operators.python": "BranchPythonOperator PythonOperator ShortCircuitOperator",
    "params": "Param",
    "references": "XComArg",
    "sensors.base": "BaseSensorOperator PokeReturnValue",
    "sensors.python": "PythonSensor",
    "operators.email": "EmailOperator",
    "operators.trigger_run": "TriggerDagRunOperator",
    "operators.virtualenv": "ExternalPythonOperator PythonVirtualenvOperator",
    "sensors.bash": "BashSensor",
    "sensors.external": "ExternalTaskSensor",
    "sensors.files": "FileSensor",
    "sensors.hdfs": "HdfsSensor WebHdfsSensor",
    "sensors.times": "DateTimeSensor DayOfWeekSensor TimeDeltaSensor TimeSensor WaitSensor",
    "deferral.triggers": "BaseTrigger TriggerEvent",
    "settings": "conf",
    "timetables": (
        "AssetOrTimeSchedule CronDataIntervalTimetable CronTriggerTimetable DeltaDataIntervalTimetable "
        "DeltaTriggerTimetable EventsTimetable MultipleCronTriggerTimetable"
    ),
    "variables": "Variable",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'tidewheel' has no attribute {name!r}")
        return getattr(import_module(f"tidewheel.authoring.{_HOMES[name]}"), name)

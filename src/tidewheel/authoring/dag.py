"""The DAG, and the `@dag` decorator."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta, tzinfo
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from tidewheel import limits
from tidewheel.authoring import dates, scope, topology
from tidewheel.authoring.arguments import NOTSET, UsedIds, identifier, listed, unknown_argument
from tidewheel.authoring.exceptions import AirflowDagCycleException, DefinitionError, DuplicateTaskIdFound, TaskNotFound
from tidewheel.authoring.groups import TaskGroup
from tidewheel.authoring.history import History
from tidewheel.authoring.logs import LoggingMixin
from tidewheel.authoring.params import ParamsDict
from tidewheel.authoring.references import DagParam
from tidewheel.authoring.settings import conf
from tidewheel.schedule import slots
from tidewheel.schedule.spec import Schedule

if TYPE_CHECKING:
    import jinja2

    from tidewheel.authoring.operator import BaseOperator

_RENAMED = {
    "schedule_interval": "schedule",
    "timetable": "schedule",
    "concurrency": "max_active_tasks",
    "fail_stop": "fail_fast",
}
_FOR_AIRFLOWS_UI = (
    "access_control",
    "default_view",
    "orientation",
    "owner_links",
    "disable_bundle_versioning",
    "full_filepath",
)


class DAG(History, LoggingMixin):
    """Tasks, their order, and when they run. Arguments stay plain attributes, and are read when the file has loaded."""

    _pinned_version: ClassVar[Literal[2, 3] | None] = None
    is_subdag, subdags = False, ()
    parent_dag = access_control = None

    def __init__(
        self,
        dag_id: str,
        description: str | None = None,
        schedule: Any = NOTSET,
        *,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        catchup: bool | None = None,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        tags: Collection[str] | None = None,
        max_active_runs: int | None = None,
        max_active_tasks: int | None = None,
        max_consecutive_failed_dag_runs: int | None = None,
        dagrun_timeout: timedelta | None = None,
        fail_fast: bool = False,
        is_paused_upon_creation: bool | None = None,
        on_success_callback: Any = None,
        on_failure_callback: Any = None,
        sla_miss_callback: Any = None,
        template_searchpath: Any = None,
        template_undefined: type[jinja2.Undefined] | None = None,
        user_defined_macros: dict[str, Any] | None = None,
        user_defined_filters: dict[str, Any] | None = None,
        jinja_environment_kwargs: dict[str, Any] | None = None,
        render_template_as_native_obj: bool = False,
        doc_md: str | None = None,
        dag_display_name: str | None = None,
        auto_register: bool = True,
        **others: Any,
    ) -> None:
        self.refusals: list[scope.Note] = []
        self.line = scope.line()
        self.origin = scope.executing_file()
        self.fileloc = self.full_filepath = scope.recording.path if scope.recording else self.origin
        self.airflow_version: Literal[2, 3] = self._pinned_version or conf.airflow_version
        self.dag_id = str(dag_id)
        self.description = description
        self.schedule = schedule
        self.default_args = dict(default_args or {})
        self.params = ParamsDict(params)
        self.params.declare(self.default_args.pop("params", None) or {})
        self.start_date, self.end_date = start_date, end_date
        self.zone: tzinfo = dates.utc
        try:
            self.dag_id = identifier("DAG id", dag_id)
            self._read_dates()
        except DefinitionError as error:
            scope.refuse(self, error)
        if catchup is None:
            catchup = conf.getboolean("scheduler", "catchup_by_default", self.airflow_version == 2)
        self.catchup = catchup
        self.tags = listed(tags)
        if max_active_runs is None:
            max_active_runs = conf.getint("core", "max_active_runs_per_dag")
        self.max_active_runs = max_active_runs
        self.max_active_tasks = max_active_tasks
        self.max_consecutive_failed_dag_runs = max_consecutive_failed_dag_runs
        self.dagrun_timeout = dagrun_timeout
        self.fail_fast = fail_fast
        self.is_paused_upon_creation = is_paused_upon_creation
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.sla_miss_callback = sla_miss_callback
        self.template_searchpath = listed(template_searchpath)
        self.template_undefined = template_undefined
        self.user_defined_macros = user_defined_macros
        self.user_defined_filters = user_defined_filters
        self.jinja_environment_kwargs = jinja_environment_kwargs
        self.render_template_as_native_obj = render_template_as_native_obj
        self.doc_md = doc_md
        self.dag_display_name = dag_display_name or self.dag_id
        self.auto_register = auto_register
        self._take(others)

        self.task_dict: dict[str, BaseOperator] = {}
        self.task_group_dict: dict[str, TaskGroup] = {}
        self.used_ids = UsedIds()
        self.edge_lines: dict[tuple[str, str], int | None] = {}
        self.task_group = TaskGroup(None, dag=self)
        self.clock = Schedule()
        """The schedule as plain data, once the graph has been built."""

    def _read_dates(self) -> None:
        # Cleared first, so that a date which is refused here is not refused again.
        start, end, self.start_date, self.end_date = self.start_date, self.end_date, None, None
        zoned = dates.aware("start_date", start or self.default_args.get("start_date"))
        self.zone = zoned.tzinfo if zoned and zoned.tzinfo else dates.default_zone()
        self.start_date = zoned if start else None
        self.end_date = dates.aware("end_date", end, self.zone)

    def _take(self, others: dict[str, Any]) -> None:
        for name, value in others.items():
            if _RENAMED.get(name) == "schedule" and self.schedule is not NOTSET:
                if name != "timetable" or value is not None:
                    scope.refuse(self, f"DAG {self.dag_id!r} has both {name} and another schedule. Keep only schedule.")
            elif name in _RENAMED or name in _FOR_AIRFLOWS_UI:
                setattr(self, _RENAMED.get(name, name), value)
            elif name == "deadline":
                if value:
                    scope.refuse(self, "Deadline alerts are not supported. Give a task an sla, or use dagrun_timeout.")
            else:
                known = [*inspect.signature(DAG.__init__).parameters, *_RENAMED]
                scope.refuse(self, unknown_argument("DAG", name, known))

    def __enter__(self) -> Self:
        scope.dags.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.dags.pop()
        if scope.recording and self.auto_register:
            scope.recording.dags.append(self)

    def __repr__(self) -> str:
        return f"<DAG: {self.dag_id}>"

    @property
    def schedule_interval(self) -> Any:
        if self.schedule is NOTSET:
            return timedelta(days=1) if self.airflow_version == 2 else None
        return self.schedule

    @schedule_interval.setter
    def schedule_interval(self, value: Any) -> None:
        self.schedule = value

    timetable = normalized_schedule_interval = schedule_interval

    @property
    def concurrency(self) -> int | None:
        return self.max_active_tasks

    @concurrency.setter
    def concurrency(self, value: int) -> None:
        self.max_active_tasks = value

    @property
    def timezone(self) -> Any:
        return dates.pendulum_zone(self.zone)

    @timezone.setter
    def timezone(self, value: tzinfo) -> None:
        self.zone = value

    @property
    def folder(self) -> str:
        return os.path.dirname(self.fileloc)

    @property
    def relative_fileloc(self) -> str:
        return os.path.relpath(self.fileloc, conf.get("core", "dags_folder", self.folder))

    filepath = relative_fileloc

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        return self._neighbours(dttm)[0]

    def following_schedule(self, dttm: datetime) -> datetime | None:
        return self._neighbours(dttm)[1]

    def _neighbours(self, moment: datetime) -> list[datetime | None]:
        from tidewheel.authoring.scheduling import schedule

        clock = schedule(self)
        found = slots.neighbours(clock, dates.utc_instant("dttm", moment)) if clock.timetable else (None, None)
        return [dates.rich(each) for each in found]

    @property
    def safe_dag_id(self) -> str:
        return self.dag_id.replace(".", "__dot__")

    @property
    def tasks(self) -> list[BaseOperator]:
        return list(self.task_dict.values())

    @property
    def task_ids(self) -> list[str]:
        return list(self.task_dict)

    @property
    def task_count(self) -> int:
        return len(self.task_dict)

    @property
    def roots(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.upstream_task_ids]

    @property
    def leaves(self) -> list[BaseOperator]:
        return [task for task in self.tasks if not task.downstream_task_ids]

    @property
    def teardowns(self) -> list[BaseOperator]:
        return [task for task in self.tasks if task.is_teardown]

    @property
    def owner(self) -> str:
        return ", ".join(sorted({str(task.owner) for task in self.tasks}))

    @property
    def task(self) -> Any:
        """`@dag.task`: the task decorator, for this DAG."""
        from tidewheel.authoring.decorators import task

        return functools.partial(task, dag=self)

    def has_task(self, task_id: str) -> bool:
        return task_id in self.task_dict

    def has_task_group(self, task_group_id: str) -> bool:
        return task_group_id in self.task_group_dict

    def get_task(self, task_id: str) -> BaseOperator:
        if task_id not in self.task_dict:
            remedy = scope.suggestion(task_id, self.task_dict, "Check the id, with its task group's prefix.")
            raise TaskNotFound(f"DAG {self.dag_id!r} has no task {task_id!r}. {remedy}")
        return self.task_dict[task_id]

    def add_task(self, task: BaseOperator) -> None:
        task.dag = self

    def add_tasks(self, tasks: Collection[BaseOperator]) -> None:
        for task in tasks:
            self.add_task(task)

    def register(self, task: BaseOperator) -> None:
        if len(self.task_dict) == limits.TASKS_PER_DAG:
            raise DefinitionError(f"DAG {self.dag_id!r} is past the limit of {limits.TASKS_PER_DAG:,} tasks. Split it.")
        if task.task_id in self.used_ids:
            first = self.task_dict.get(task.task_id)
            where = f" (first on line {first.line})" if first and first.line else ""
            message = f"The task id {task.task_id!r} is used twice in DAG {self.dag_id!r}{where}. Rename one of them."
            scope.refuse(self, DuplicateTaskIdFound(message))
        self.used_ids.add(task.task_id)
        self.task_dict[task.task_id] = task
        (task.task_group or self.task_group).add(task)

    def set_dependency(self, upstream_task_id: str, downstream_task_id: str) -> None:
        self.get_task(upstream_task_id).set_downstream(self.get_task(downstream_task_id))

    def set_edge_info(self, upstream_task_id: str, downstream_task_id: str, info: object) -> None:
        """A caption for Airflow's web UI."""

    def param(self, name: str, default: Any = NOTSET) -> DagParam:
        if default is not NOTSET:
            self.params[name] = default
        return DagParam(name)

    def get_template_env(self, *, force_sandboxed: bool = False) -> jinja2.Environment:
        from tidewheel.authoring.jinja import environment

        return environment(self, self.render_template_as_native_obj and not force_sandboxed)

    def topological_sort(self) -> list[BaseOperator]:
        """Raises if there is a cycle."""
        try:
            names = topology.order(
                {task.task_id: task.upstream_task_ids for task in self.tasks},
                {task.task_id: task.downstream_task_ids for task in self.tasks},
            )
        except topology.Cycle as cycle:
            shown = cycle.path if len(cycle.path) <= 12 else [*cycle.path[:6], "...", *cycle.path[-5:]]
            message = f"DAG {self.dag_id!r} has a cycle: {' >> '.join(shown)}. Remove one of these dependencies."
            raise AirflowDagCycleException(message, cycle.path) from None
        return [self.task_dict[name] for name in names]

    def tree_view(self) -> None:
        for task in self.topological_sort():
            print(task, *sorted(task.downstream_task_ids), sep="\n    ")

    def check_cycle(self) -> None:
        self.topological_sort()

    validate = check_cycle

    def test(self, *args: Any, **options: Any) -> Any:
        """Run once in this process, in virtual time. `tidewheel.testing.once.run_once` has the arguments."""
        return import_module("tidewheel.testing.once").run_once(self, *args, **options)

    def cli(self) -> None:
        raise DefinitionError("dag.cli() needs Airflow's command line. Call dag.test(), or use `tidewheel run`.")


class SdkDAG(DAG):
    """`airflow.sdk.DAG`, which has Airflow 3's defaults whatever the settings say."""

    _pinned_version = 3


def _decorator(dag_class: type[DAG]) -> Callable[..., Any]:
    def dag(dag_id: str | Callable[..., Any] = "", *args: Any, **options: Any) -> Any:
        """Turn a function that makes tasks into one that returns their DAG. Its arguments become params."""
        if callable(dag_id):
            return dag("", **options)(dag_id)
        line = scope.line()

        def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
            @functools.wraps(function)
            def build(*given: Any, **named: Any) -> DAG:
                bound = inspect.signature(function).bind(*given, **named)
                bound.apply_defaults()
                with dag_class(dag_id or function.__name__, *args, **options) as made:
                    made.line = line or made.line
                    made.refusals = [note._replace(line=made.line) for note in made.refusals]
                    made.doc_md = made.doc_md or inspect.getdoc(function)
                    for name, value in bound.arguments.items():
                        kind = bound.signature.parameters[name].kind
                        if kind not in (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL):
                            bound.arguments[name] = made.param(name, value)
                    function(*bound.args, **bound.kwargs)
                return made

            return build

        return decorate

    return dag


dag = _decorator(DAG)
sdk_dag = _decorator(SdkDAG)

"""BaseOperator: one task in a DAG."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import NOTSET, duration, identifier, listed, unknown_argument, whole
from tidewheel.authoring.defaults import OperatorMeta, accepted_arguments
from tidewheel.authoring.edges import Bracketing
from tidewheel.authoring.exceptions import DefinitionError, TaskDeferred
from tidewheel.authoring.logs import LoggingMixin
from tidewheel.authoring.mail import mail_report
from tidewheel.authoring.params import ParamsDict
from tidewheel.authoring.references import Result, results_in
from tidewheel.authoring.settings import conf
from tidewheel.authoring.templates import Renderer
from tidewheel.model.graph import Link
from tidewheel.model.jobs import RETURN_VALUE

if TYPE_CHECKING:
    import jinja2

    from tidewheel.authoring.context import Context
    from tidewheel.authoring.dag import DAG
    from tidewheel.authoring.expansion import Expansion
    from tidewheel.authoring.groups import TaskGroup
    from tidewheel.authoring.mapping import OperatorPartial

_RENAMED = {"task_concurrency": "max_active_tis_per_dag", "xcom_push": "do_xcom_push"}


def _setting(value: Any, read: Callable[..., Any], section: str, key: str) -> Any:
    return read(section, key, None) if value is NOTSET else value


class BaseOperator(Bracketing, LoggingMixin, metaclass=OperatorMeta):
    """Subclass it, name the attributes that hold templates in `template_fields`, and define `execute`."""

    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: ClassVar[dict[str, str]] = {}
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    ui_color = "#fff"
    ui_fgcolor = "#000"

    is_sensor = False
    is_setup = False
    is_teardown = False
    on_failure_fail_dagrun = False
    expansion: Expansion | None = None
    feeds_expansion = False
    """Whether another task is mapped over this one's return value."""
    is_as_written = False
    """Whether the templates are still those that the DAG file gave, with nothing in them that a run produced."""
    _dag: DAG | None = None
    _defaults: dict[str, Any]

    def __init__(
        self,
        task_id: str,
        *,
        dag: DAG | None = None,
        task_group: TaskGroup | None = None,
        default_args: Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        owner: str = NOTSET,
        trigger_rule: str = "all_success",
        retries: int | None = NOTSET,
        retry_delay: timedelta | float = NOTSET,
        retry_exponential_backoff: float = False,
        max_retry_delay: timedelta | float | None = None,
        retry_policy: Any = None,
        execution_timeout: timedelta | None = NOTSET,
        sla: timedelta | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        depends_on_past: bool = False,
        ignore_first_depends_on_past: bool = True,
        wait_for_past_depends_before_skipping: bool = False,
        wait_for_downstream: bool = False,
        priority_weight: int = 1,
        weight_rule: Any = NOTSET,
        queue: str = NOTSET,
        pool: str | None = None,
        pool_slots: int = 1,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        email: str | Collection[str] | None = None,
        email_on_retry: bool = NOTSET,
        email_on_failure: bool = NOTSET,
        on_execute_callback: Any = None,
        on_success_callback: Any = None,
        on_failure_callback: Any = None,
        on_retry_callback: Any = None,
        on_skipped_callback: Any = None,
        pre_execute: Callable[..., Any] | None = None,
        post_execute: Callable[..., Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        render_template_as_native_obj: bool | None = None,
        map_index_template: str | None = None,
        run_as_user: str | None = None,
        resources: Any = None,
        executor: str | None = None,
        executor_config: Any = None,
        doc: str | None = None,
        doc_md: str | None = None,
        doc_json: str | None = None,
        doc_yaml: str | None = None,
        doc_rst: str | None = None,
        task_display_name: str | None = None,
        logger_name: str | None = None,
        allow_nested_operators: bool = True,
        **others: Any,
    ) -> None:
        dag = dag or (task_group.dag if task_group else scope.current_dag())
        self.task_group = task_group or scope.current_group(dag)
        self.line = scope.line()
        self.task_id = str(task_id)
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        self.params = ParamsDict(dag.params if dag else None)
        self.params.declare(ParamsDict(params))
        self.params.declare(self._defaults.get("params") or {})
        self.owner = _setting(owner, conf.get, "operators", "default_owner")
        self.trigger_rule = trigger_rule
        self.retries = _setting(retries, conf.getint, "core", "default_task_retries")
        self.retry_delay = _setting(retry_delay, conf.getfloat, "core", "default_task_retry_delay")
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = max_retry_delay
        self.retry_policy = retry_policy
        self.execution_timeout = _setting(execution_timeout, conf.getfloat, "core", "default_task_execution_timeout")
        self.sla = sla
        self.start_date, self.end_date = start_date, end_date
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.ignore_first_depends_on_past = ignore_first_depends_on_past
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        self.wait_for_downstream = wait_for_downstream
        self.priority_weight = priority_weight
        self.weight_rule = _setting(weight_rule, conf.get, "core", "default_task_weight_rule")
        self.queue = _setting(queue, conf.get, "operators", "default_queue")
        self.pool, self.pool_slots = pool or "default_pool", pool_slots
        self.max_active_tis_per_dag = max_active_tis_per_dag
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.email = email
        self.email_on_retry = _setting(email_on_retry, conf.getboolean, "email", "default_email_on_retry")
        self.email_on_failure = _setting(email_on_failure, conf.getboolean, "email", "default_email_on_failure")
        self.on_execute_callback = on_execute_callback
        self.on_success_callback = on_success_callback
        self.on_failure_callback = on_failure_callback
        self.on_retry_callback = on_retry_callback
        self.on_skipped_callback = on_skipped_callback
        self.pre_execute_hooks = listed(pre_execute)
        self.post_execute_hooks = listed(post_execute)
        self.do_xcom_push = do_xcom_push
        self.multiple_outputs = multiple_outputs
        self.inlets, self.outlets = listed(inlets), listed(outlets)
        self.render_template_as_native_obj = render_template_as_native_obj
        self.map_index_template = map_index_template
        self.run_as_user, self.resources = run_as_user, resources
        self.executor, self.executor_config = executor, executor_config or {}
        self.doc, self.doc_md, self.doc_json, self.doc_yaml, self.doc_rst = doc, doc_md, doc_json, doc_yaml, doc_rst
        self.task_display_name = task_display_name or task_id
        if isinstance(self.template_fields, str):
            self.template_fields = [self.template_fields]
        try:
            name = identifier("task id", task_id)
            self.task_id = identifier("task id", self.task_group.child_id(name)) if self.task_group else name
            self.retries = whole("retries", self.retries or 0)
            self.retry_delay = duration("retry_delay", self.retry_delay)
            self._take(others)
        except DefinitionError as error:
            scope.refuse(dag, error)
        if dag is not None:
            self.dag = dag
        if scope.brackets:
            scope.brackets[-1].add_task(self)

    def _take(self, others: dict[str, Any]) -> None:
        if "task_concurrency" in self._defaults and self.max_active_tis_per_dag is None:
            self.max_active_tis_per_dag = self._defaults["task_concurrency"]
        for name, value in others.items():
            if name in _RENAMED:
                setattr(self, _RENAMED[name], value)
            elif name != "provide_context":
                message = unknown_argument(self.operator_name, name, accepted_arguments(type(self)))
                if not conf.getboolean("operators", "allow_illegal_arguments"):
                    raise DefinitionError(message)
                scope.warn(message)

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {vars(self).get('task_id')}>"

    def __deepcopy__(self, memo: object) -> BaseOperator:
        """A task is a place in a graph: copying an argument that refers to it must not copy the DAG."""
        return self

    # What subclasses define.

    def execute(self, context: Context) -> Any:
        raise NotImplementedError(f"{self.task_type} must define execute(self, context).")

    def pre_execute(self, context: Context) -> None:
        """Called before `execute`, with the templates rendered."""

    def post_execute(self, context: Context, result: Any = None) -> None:
        """Called after `execute` has returned."""

    def on_kill(self) -> None:
        """Called when the task times out or is stopped, to end whatever it started."""

    def defer(self, *, trigger: Any, method_name: str, kwargs: Any = None, timeout: Any = None) -> NoReturn:
        """Wait for the trigger, holding no worker, and then call the method with its event."""
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def callbacks_on(self, name: str) -> list[Callable[..., Any]]:
        """What to call with the context on `execute`, `success`, `failure`, `retry` or `skipped`."""
        mails = [mail_report] if self.email and getattr(self, f"email_on_{name}", False) else []
        return [callback for callback in listed(getattr(self, f"on_{name}_callback")) if callback] + mails

    def dag_links(self) -> tuple[Link, ...]:
        """The other DAGs that this task senses or triggers."""
        return ()

    def cautions(self) -> Iterator[str]:
        """Warnings to show when the file loads."""
        for name in ("execute", "success", "failure", "retry", "skipped"):
            if not all(map(callable, self.callbacks_on(name))):
                yield f"on_{name}_callback cannot be called, so it will fail. Pass a function, without calling it."
        if self.depends_on_past and not self.ignore_first_depends_on_past:
            yield "ignore_first_depends_on_past=False has no effect: a task with no past runs. Remove it."
        if self.run_as_user:
            yield "run_as_user has no effect: every task runs as the worker's user. Remove it."

    # Its place in the DAG.

    @property
    def dag(self) -> DAG:
        if self._dag is None:
            raise DefinitionError(f"Task {self.task_id!r} is in no DAG. Pass dag=, or use a `with DAG(...)` block.")
        return self._dag

    @dag.setter
    def dag(self, dag: DAG) -> None:
        if self._dag is None:
            self._dag = dag
            dag.register(self)
        elif self._dag is not dag:
            raise DefinitionError(f"Task {self.task_id!r} is in DAG {self.dag_id!r} already. Make a task for each DAG.")

    def get_dag(self) -> DAG | None:
        return self._dag

    def has_dag(self) -> bool:
        return self._dag is not None

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def label(self) -> str:
        return self.task_id.removeprefix(self.task_group.child_id("")) if self.task_group else self.task_id

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return getattr(self, "custom_operator_name", None) or self.task_type

    @property
    def mapped_group(self) -> TaskGroup | None:
        return self.task_group.mapped_group if self.task_group else None

    @property
    def is_mapped(self) -> bool:
        return self.expansion is not None or self.mapped_group is not None

    @property
    def roots(self) -> list[BaseOperator]:
        return [self]

    @property
    def output(self) -> Result:
        return Result(self)

    @property
    def upstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list[BaseOperator]:
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[name] for name in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.reachable_from(self.get_direct_relative_ids(upstream), upstream)

    def get_flat_relatives(self, upstream: bool = False) -> list[BaseOperator]:
        return [self.dag.task_dict[name] for name in sorted(self.get_flat_relative_ids(upstream))]

    def reachable_from(self, task_ids: Collection[str], upstream: bool = False) -> set[str]:
        """These tasks of the DAG, and all that follow or precede them."""
        found, pending = set(task_ids), list(task_ids)
        while pending:
            new = self.dag.task_dict[pending.pop()].get_direct_relative_ids(upstream) - found
            found |= new
            pending += new
        return found

    def own_argument(self, name: str) -> Any:
        """One of the subclass's own arguments, also of a task that is mapped. None if it has no such value."""
        return getattr(self, name, None)

    def result_holders(self) -> list[Any]:
        """The values in which other tasks' results may stand."""
        return [getattr(self, name, None) for name in self.template_fields]

    def follow_results(self) -> None:
        """Come after every task whose result is among the inputs."""
        for result in results_in(self.result_holders()):
            if result.operator.task_id not in self.upstream_task_ids or result.operator.get_dag() is not self._dag:
                self.set_upstream(result)

    set_xcomargs_dependencies = follow_results

    def add_inlets(self, inlets: Collection[Any]) -> None:
        self.inlets += inlets

    def add_outlets(self, outlets: Collection[Any]) -> None:
        self.outlets += outlets

    @classmethod
    def partial(cls, **kwargs: Any) -> OperatorPartial:
        """Fix the arguments that every instance of a mapped task shares; `expand` gives the rest."""
        from tidewheel.authoring.mapping import OperatorPartial

        return OperatorPartial(cls, kwargs)

    # While it runs.

    def prepare_to_run(self, context: Context) -> BaseOperator:
        """The operator to execute, with its templates rendered."""
        self.is_as_written = self.expansion is None or not any(self.expansion.references())
        if hasattr(self, "prepare_template"):
            # A subclass's chance to parse its template files before they are rendered.
            Renderer(self, self._dag, context).read_files()
            self.prepare_template()
        self.render_template_fields(context)
        self.is_as_written = False
        return self

    def render_template_fields(self, context: Context, jinja_env: jinja2.Environment | None = None) -> None:
        Renderer(self, self._dag, context, jinja_env).render_fields(self, self.template_fields)

    def _do_render_template_fields(self, parent: Any, fields: Any, context: Context, env: Any, _: object) -> None:
        Renderer(self, self._dag, context, env).render_fields(parent, fields)

    def render_template(self, content: Any, context: Context, jinja_env: jinja2.Environment | None = None) -> Any:
        return Renderer(self, self._dag, context, jinja_env).render(content)

    def get_template_env(self, dag: DAG | None = None) -> jinja2.Environment:
        return (dag or self.dag).get_template_env()

    def xcom_push(self, context: Context, key: str, value: Any) -> None:
        context["ti"].xcom_push(key, value)

    def xcom_pull(
        self, context: Context, task_ids: Any = None, dag_id: str | None = None, key: str = RETURN_VALUE, **more: Any
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, **more)

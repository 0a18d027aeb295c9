"""A parsed DAG: all that the engine knows of it. No user code is needed to read one."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct

from tidewheel.model.events import AssetCondition, Listener
from tidewheel.model.partitions import Mapper
from tidewheel.schedule.spec import Schedule


class TriggerRule(StrEnum):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"


CallbackName = Literal["success", "failure", "retry", "skipped", "sla_miss"]


class Width(Struct, frozen=True, omit_defaults=True):
    """How many instances a mapped task has, as a formula over the lengths of upstream results."""

    op: Literal["literal", "result", "product", "sum", "min", "max"]
    value: int = 0
    """The length itself for `literal`; the index of the node that returns the list for `result`."""
    of: tuple["Width", ...] = ()


class Retry(Struct, frozen=True, omit_defaults=True):
    retries: int = 0
    delay: float = 300
    backoff: float = 0
    """What each failure multiplies the delay by; 0 keeps it fixed."""
    max_delay: float | None = None


class Link(Struct, frozen=True, omit_defaults=True):
    """A task's dependence on another DAG, as far as it is known before the task runs."""

    kind: Literal["senses", "triggers", "triggers_and_waits"]
    dag_id: str
    task_ids: tuple[str, ...] = ()
    delta: float | None = 0
    """Seconds by which the sensed run's logical date precedes ours; None when code computes it."""
    group: str | None = None
    """A task group that is sensed, in place of `task_ids`."""


class Container(Struct, frozen=True):
    """The size of a container of a task's own, as Fargate counts it."""

    cpu: int = 1024
    memory_mb: int = 2048


class Node(Struct, frozen=True, omit_defaults=True):
    """One task. Other nodes are named by their index in `Graph.nodes`; lengths of time are seconds."""

    task_id: str
    operator: str = ""
    line: int | None = None
    upstream: tuple[int, ...] = ()
    rule: TriggerRule = TriggerRule.ALL_SUCCESS
    group: str | None = None
    """The innermost task group."""
    doc: str | None = None

    width: Width | None = None
    """Set on a mapped task, and on every task of a mapped group."""
    mapped_group: str | None = None
    """Tasks that share one depend on each other index by index."""

    setups: tuple[int, ...] = ()
    """For a teardown, its setups. For any other task, the indirect upstream setups that must succeed first."""
    teardown: bool = False
    fails_run: bool = True
    """False for a teardown whose failure does not count against the run."""

    retry: Retry = Retry()
    timeout: float | None = None
    timeout_per_poke: bool = False
    """Whether `timeout` starts afresh at each poke, as for a sensor in reschedule mode, or spans the try."""
    sla: float | None = None
    start: datetime | None = None
    end: datetime | None = None
    """`start` and `end` bound the logical dates for which the task runs, where they are narrower than the DAG's."""
    depends_on_past: bool = False
    wait_for_downstream: bool = False

    queue: str | None = None
    container: Container | None = None
    """Set on a task that runs in a container when deployed. An embedded runtime runs it like any other."""
    pool: str | None = None
    pool_slots: int = 1
    pool_size: int = 1
    """How many slots the pool has until someone sets its size."""
    priority: int = 1
    """With the weight rule already applied."""
    max_active_per_dag: int | None = None
    max_active_per_run: int | None = None

    noop: bool = False
    """Nothing to execute, so no process is started."""
    sensor: bool = False
    callbacks: tuple[CallbackName, ...] = ()
    """The endings after which user code must be called. E-mail counts as a callback."""
    outlets: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()


class Group(Struct, frozen=True, omit_defaults=True):
    group_id: str
    parent: str | None = None


class Profile(Struct, frozen=True, omit_defaults=True):
    """The part of a DAG that listing, scheduling and routing need. The catalog holds one for every DAG."""

    dag_id: str
    file: str = ""
    """Relative to the DAG folder."""
    line: int | None = None
    description: str | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    airflow_version: Literal[2, 3] = 2
    """Whose defaults apply."""
    schedule: Schedule = Schedule()
    listeners: tuple[Listener, ...] = ()
    assets: AssetCondition | None = None
    mappers: tuple[tuple[str, Mapper], ...] = ()
    """For a DAG that has a run for each partition: the mapper of each of its assets."""
    paused_at_creation: bool | None = None
    """None pauses a new DAG only if a past run is due."""
    max_active_runs: int = 16
    max_consecutive_failures: int = 0


class Graph(Struct, frozen=True, omit_defaults=True):
    profile: Profile
    nodes: tuple[Node, ...] = ()
    """Every node comes after its upstream nodes."""
    groups: tuple[Group, ...] = ()
    doc: str | None = None
    params: dict[str, dict[str, Any]] = {}
    """A JSON Schema for each param, with `default` where it has one."""
    max_active_tasks: int = 16
    """Within one run."""
    max_active_tasks_per_dag: int | None = None
    """Across runs: what Airflow 2 means by a `max_active_tasks` that the DAG sets."""
    timeout: float | None = None
    fail_fast: bool = False
    callbacks: tuple[CallbackName, ...] = ()


class Problem(Struct, frozen=True):
    """An error or warning about a user's file. The message ends with the remedy."""

    file: str
    line: int | None
    message: str


class ParsedFile(Struct, frozen=True, omit_defaults=True):
    file: str
    graphs: tuple[Graph, ...] = ()
    errors: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    volatile: bool = False
    """Loading read a Variable or Connection, so the same bytes may give other graphs later."""

"""Which tasks run on Fargate, and in how large a container."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from tidewheel.authoring.arguments import whole
from tidewheel.authoring.exceptions import AirflowConfigException, DefinitionError
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.settings import conf
from tidewheel.model.graph import Container

_GB = 1024
_MEMORIES = {
    256: (512, _GB, 2 * _GB),
    512: range(_GB, 4 * _GB + 1, _GB),
    1024: range(2 * _GB, 8 * _GB + 1, _GB),
    2048: range(4 * _GB, 16 * _GB + 1, _GB),
    4096: range(8 * _GB, 30 * _GB + 1, _GB),
    8192: range(16 * _GB, 60 * _GB + 1, 4 * _GB),
    16384: range(32 * _GB, 120 * _GB + 1, 8 * _GB),
}
"""The sizes that Fargate offers: MB of memory, by CPU units."""
_SIZES = ("cpu", "memory")
_RULE = re.compile(r"([^\s:=]+)(?::([^\s:=]+))?((?:\s+(?:cpu|memory)=\d+)*)")


def container_for(task: BaseOperator) -> Container | None:
    """The task's own size comes first, then that of the first pattern that matches, then the settings'."""
    rules = _rules(conf.get("tidewheel", "fargate_tasks", ""))
    matching = (
        size for dags, tasks, size in rules if fnmatchcase(task.dag_id, dags) and fnmatchcase(task.task_id, tasks)
    )
    ruled = next(matching, None)
    if ruled is None and str(task.queue).lower() != "fargate":
        return None
    usual = {name: conf.getint("tidewheel", f"fargate_{name}", None) for name in _SIZES}
    own = task.executor_config if isinstance(task.executor_config, Mapping) else {}
    # A size is taken whole, since one level's CPU may not go with another's memory.
    return _sized(next((size for size in (own, ruled or {}) if not size.keys().isdisjoint(_SIZES)), usual))


@cache
def _rules(setting: str) -> list[tuple[str, str, dict[str, str]]]:
    rules = []
    for line in filter(None, map(str.strip, re.split(r"[\n,]", setting))):
        if not (found := _RULE.fullmatch(line)):
            raise AirflowConfigException(
                f"The setting [tidewheel] fargate_tasks has {line!r}. Write DAG:TASK, as in etl_*:train cpu=4096."
            )
        rules.append((found[1], found[2] or "*", dict(re.findall(r"(\w+)=(\d+)", found[3]))))
    return rules


def _sized(size: Mapping[str, Any]) -> Container:
    cpu, memory = (None if size.get(name) is None else whole(name, size[name], 1) for name in _SIZES)
    if cpu is None:
        usual = Container().cpu
        fitting = [each for each, offered in _MEMORIES.items() if memory in offered]
        cpu = usual if memory is None or usual in fitting else min(fitting, default=None)
    if cpu is None:
        raise DefinitionError(f"Fargate has no container with memory={memory}. Give it in MB, such as 4096 or 16384.")
    if cpu not in _MEMORIES:
        raise DefinitionError(f"Fargate has no container with cpu={cpu}. Use {', '.join(map(str, _MEMORIES))}.")
    if memory is not None and memory not in _MEMORIES[cpu]:
        offered = ", ".join(map(str, _MEMORIES[cpu]))
        raise DefinitionError(f"Fargate has no container with cpu={cpu} and memory={memory}. Use {offered}.")
    return Container(cpu, memory or _MEMORIES[cpu][0])

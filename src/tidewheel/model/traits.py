"""What the migration report must know of a task, beyond its node in the graph."""

from msgspec import Struct


class Traits(Struct, frozen=True, omit_defaults=True):
    dag_id: str
    task_id: str
    classes: tuple[str, ...]
    """The operator's class and its ancestors, each with its module."""
    arguments: dict[str, tuple[str, ...]] = {}
    """The text in each template field, before rendering. A script's name is followed by its content."""
    connections: tuple[str, ...] = ()
    functions: tuple[tuple[str, int], ...] = ()
    """The file and first line of the user's code that it executes."""
    defers: bool = False

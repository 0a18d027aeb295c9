"""Text from outside the DAG folder, in a run's conf or events, must stay data.

We cannot follow such text through XComs and Python code, but its characters survive the trip. So a character that a
template inserts is suspect if the outside text holds it too, and a run with plain text is never held up.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from tidewheel.authoring.exceptions import AirflowFailException

_TAG = re.compile(r"\{[{%#].*?(?:[}%#]\}|\Z)", re.DOTALL)
_CONTROLS = frozenset("\n\r;&|<>()$`\\'\"*?[{}~#=")
_COMMENT_MARKS = ("--", "/*", "*/")


def _strings(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, Mapping):
            pending += (*item, *item.values())
        elif isinstance(item, list | tuple):
            pending += item


def _letters(text: str) -> str:
    """What is left of a tag after the usual tidying of a name: of its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", text.lower())


class Outside:
    def __init__(self, conf: Any = None) -> None:
        self._conf = conf

    @cached_property
    def _text(self) -> str:
        return "\0".join(_strings(self._conf))

    @cached_property
    def controls(self) -> frozenset[str]:
        """Its characters that mean something to a shell or a database."""
        marks = "".join(mark for mark in _COMMENT_MARKS if mark in self._text)
        return frozenset(character for character in _CONTROLS if character in self._text).union(marks)

    def __contains__(self, text: str) -> bool:
        return text in self._text

    @cached_property
    def _templates(self) -> list[str]:
        return [_letters(text) for text in self._text.split("\0") if _TAG.search(text)]

    @property
    def holds_template(self) -> bool:
        return bool(self._templates)

    def refuse_tags(self, text: str, field: str | None) -> None:
        """For text that was put together while the run was under way, and is about to be read as a template."""
        for tag in _TAG.findall(text) if self._templates else ():
            if any(_letters(tag) in theirs for theirs in self._templates):
                raise AirflowFailException(
                    f"{field or 'A template'} holds {tag[:80]!r}, which came from the run's conf or events and would "
                    "be rendered as a template. Let a template fetch the value, as in {{ dag_run.conf['x'] | quote }}, "
                    "or pass it in env or parameters."
                )

"""Rendering template fields. Jinja is loaded only for a string that holds a template."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.outside import Outside
from tidewheel.authoring.references import Reference, nested_fields

if TYPE_CHECKING:
    import jinja2

    from tidewheel.authoring.dag import DAG
    from tidewheel.authoring.insertions import Watch


def holds_template(text: str) -> bool:
    return "{" in text and ("{{" in text or "{%" in text or "{#" in text)


class Renderer:
    def __init__(
        self, owner: Any, dag: DAG | None, context: Any, environment: jinja2.Environment | None = None
    ) -> None:
        self.owner = owner
        """The task or notifier whose fields these are."""
        self.context = context
        self.field: str | None = None
        """The owner's field that is being rendered."""
        self._key: object = None
        """The key, within that field, of the value that is being rendered."""
        self._outside: Outside = getattr(context.get("dag_run"), "outside", None) or Outside()
        self._environment = environment
        self._dag = dag
        self._native = getattr(owner, "render_template_as_native_obj", None)
        if self._native is None:
            self._native = bool(dag and dag.render_template_as_native_obj)
        self._own_syntax = bool(environment or (dag and dag.jinja_environment_kwargs))
        self._finished = {id(value) for value in getattr(context.get("ti"), "verbatim", ())}

    def render_fields(self, holder: object, names: Iterable[str]) -> None:
        for name in names:
            if holder is self.owner:
                self.field, self._key = name, None
            if not hasattr(holder, name):
                raise AirflowException(
                    f"{type(holder).__name__} lists {name!r} in template_fields, but has no such attribute. "
                    "Set it in __init__."
                )
            value = getattr(holder, name)
            if holder is self.owner and _computes_field(value):
                rendered = value(context=self.context, jinja_env=self.environment)
            else:
                rendered = self.render(value)
            if rendered is not value:
                setattr(holder, name, rendered)

    def read_files(self) -> None:
        """Replace each of the owner's fields that names a template file with that file's text."""
        for name in self.owner.template_fields:
            value = getattr(self.owner, name, None)
            if isinstance(value, str) and value.endswith(tuple(self.owner.template_ext)) and self.environment.loader:
                setattr(self.owner, name, self.environment.loader.get_source(self.environment, value)[0])

    def render(self, value: Any) -> Any:
        if value is None or id(value) in self._finished:
            return value
        if isinstance(value, str):
            return self._render_text(value) if value or not self._native else value
        if isinstance(value, Reference):
            return value.resolve(self.context)
        if isinstance(value, dict):
            return {key: self._render_entry(key, item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.render(item) for item in value]
        if isinstance(value, tuple):
            parts = [self.render(item) for item in value]
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        if isinstance(value, set):
            return {self.render(item) for item in value}
        if names := nested_fields(value):
            self._finished.add(id(value))
            self.render_fields(value, names)
        return value

    def _render_entry(self, key: object, value: Any) -> Any:
        outer, self._key = self._key, key
        rendered = self.render(value)
        self._key = outer
        return rendered

    @property
    def environment(self) -> jinja2.Environment:
        if self._environment is None:
            from tidewheel.authoring.jinja import environment

            self._environment = environment(self._dag, bool(self._native))
        return self._environment

    def _render_text(self, text: str) -> Any:
        is_file = text.endswith(tuple(self.owner.template_ext))
        if is_file or self._own_syntax or holds_template(text):
            from tidewheel.authoring.jinja import render

            if not getattr(self.owner, "is_as_written", False):
                self._outside.refuse_tags(text, self.field)
            return render(self.environment, text, is_file, self.context, self.field, self._watch(text, is_file))
        # What Jinja would do to it.
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if text.endswith("\n"):
            text = text[:-1]
        return _literal(text) if self._native else text

    def _watch(self, text: str, is_file: bool) -> Watch | None:
        """Set if the text is a command or a query."""
        from tidewheel.authoring.insertions import Watch
        from tidewheel.authoring.languages import language_of

        names = [text.rpartition(".")[2] if is_file else None]
        if self._key is None:
            names += [self.field, getattr(self.owner, "template_fields_renderers", {}).get(self.field)]
        elif self._key in ("sql", "bash_command") and self.field not in ("env", "parameters"):
            names.append(str(self._key))
        language = language_of(*names)
        return language and Watch(language, self._outside, self.field)


def _computes_field(value: object) -> bool:
    code = getattr(value, "__code__", None)
    return code is not None and "jinja_env" in code.co_varnames


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(ast.parse(text, mode="eval"))
    except (ValueError, SyntaxError, MemoryError):
        return text

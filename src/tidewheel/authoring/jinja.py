"""The Jinja environment of a DAG."""

from __future__ import annotations

import os
from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment, NativeTemplate
from jinja2.sandbox import SandboxedEnvironment, is_internal_attribute

from tidewheel.authoring import insertions, macros
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.settings import USUAL_HOME, conf

if TYPE_CHECKING:
    from tidewheel.authoring.dag import DAG


class _Text(SandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # As in Airflow, one leading underscore is allowed.
        return not is_internal_attribute(obj, attr)


class _Native(_Text, NativeEnvironment):
    template_class = NativeTemplate


class _Files(jinja2.FileSystemLoader):
    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, Callable[[], bool]]:
        try:
            return super().get_source(environment, template)
        except jinja2.TemplateNotFound:
            raise jinja2.TemplateNotFound(
                template,
                f"The template file {template!r} is not in {', '.join(self.searchpath) or 'any folder'}. "
                "Put it there, or add its folder to template_searchpath. If this is a command, end it with a space.",
            ) from None


def environment(dag: DAG | None, native: bool) -> jinja2.Environment:
    folders = [dag.folder] if dag else []
    for path in map(os.fspath, dag.template_searchpath if dag else ()):
        # A task's working folder is empty, so a relative path means the project's or the DAG's.
        paths = (path, inner := USUAL_HOME.sub("", path), inner.removeprefix("dags/") if inner != "dags" else "")
        bases = (os.environ.get("AIRFLOW_HOME", ""), conf.get("core", "dags_folder", ""), folders[0])
        folders += dict.fromkeys(os.path.join(base, each) for each in paths for base in bases)
    options: dict[str, Any] = {
        "loader": _Files(folders, encoding="utf-8-sig"),
        "undefined": (dag and dag.template_undefined) or jinja2.StrictUndefined,
        "extensions": ["jinja2.ext.do"],
        "cache_size": 0,
    }
    made = (_Native if native else _Text)(**options | ((dag and dag.jinja_environment_kwargs) or {}))
    made.filters.update(macros.FILTERS)
    insertions.install(made)
    if dag:
        made.globals.update(dag.user_defined_macros or {})
        made.filters.update(dag.user_defined_filters or {})
    return made


def render(
    env: jinja2.Environment,
    text: str,
    is_file: bool,
    context: Mapping[str, Any],
    field: str | None,
    watch: insertions.Watch | None,
) -> Any:
    try:
        template = env.get_template(text) if is_file else env.from_string(text)
        # Template.render would copy the context, and so compute every value in it.
        names: Any = ChainMap(context, template.globals)  # type: ignore[arg-type]
        chunks = template.root_render_func(template.new_context(names, shared=True))
        result = env.concat(watch.checked(chunks) if watch else chunks)
        if isinstance(result, jinja2.StrictUndefined):
            result._fail_with_undefined_error()
    except jinja2.TemplateError as error:
        where = f" (line {error.lineno})" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise AirflowException(f"{field or 'A template'} cannot be rendered{where}: {error.message}") from None
    return result

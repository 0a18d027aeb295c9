"""`@asset`: a function that is at once an asset, the task that updates it, and that task's DAG."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tidewheel.authoring import scope
from tidewheel.authoring.assets import Asset, AssetAll
from tidewheel.authoring.context import Context
from tidewheel.authoring.dag import SdkDAG
from tidewheel.authoring.decorators import TaskFactory
from tidewheel.authoring.operators.python import PythonOperator


class _AssetMainOperator(PythonOperator):
    """The function's parameters name other assets, apart from `self`, `context` and `outlet_events`."""

    custom_operator_name = "@asset"

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        known = {"self": self.outlets[0], "context": context, "outlet_events": context["outlet_events"]}
        known |= {inlet.name: inlet for inlet in self.inlets}
        return {name: known[name] for name in inspect.signature(self.python_callable).parameters if name in known}


def _define(function: Any, outlets: Sequence[Asset], dag_id: str, options: dict[str, Any]) -> None:
    with SdkDAG(dag_id, **options):
        if isinstance(function, TaskFactory):
            function.override(outlets=outlets)()
            return
        uris = scope.recording.asset_uris if scope.recording else {}
        inlets = [
            Asset(name, uris.get(name))
            for name, parameter in inspect.signature(function).parameters.items()
            if name not in ("self", "context", "outlet_events") and parameter.default is parameter.empty
        ]
        _AssetMainOperator(task_id=function.__name__, python_callable=function, inlets=inlets, outlets=outlets)


class _AssetDecorator:
    def __call__(
        self,
        *,
        name: str | None = None,
        uri: Any = None,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
        watchers: Sequence[object] = (),
        dag_id: str | None = None,
        **options: Any,
    ) -> Callable[[Any], Asset]:
        def decorate(function: Any) -> Asset:
            made = Asset(name or function.__name__, uri, group=group, extra=extra, watchers=watchers)
            _define(function, [made], dag_id or made.name, options)
            return made

        return decorate

    def multi(
        self, *, outlets: Sequence[Asset], dag_id: str | None = None, **options: Any
    ) -> Callable[[Any], AssetAll]:
        def decorate(function: Any) -> AssetAll:
            _define(function, list(outlets), dag_id or function.__name__, options)
            return AssetAll(*outlets)

        return decorate


asset = _AssetDecorator()

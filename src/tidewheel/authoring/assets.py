"""Assets, which Airflow 2 calls Datasets: what tasks update, and what other DAGs wait for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Literal

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import AirflowFailException, DefinitionError
from tidewheel.model.events import AssetCondition
from tidewheel.model.jobs import AssetUpdate

_ALIAS = "alias:"
_THROUGH_ALIAS = "__asset__"
"""In the extra of an alias's update: the asset behind it."""


class BaseAsset:
    def __and__(self, other: BaseAsset) -> AssetAll:
        return AssetAll(self, other)

    def __or__(self, other: BaseAsset) -> AssetAny:
        return AssetAny(self, other)

    def condition(self) -> str | AssetCondition:
        raise NotImplementedError

    def members(self) -> Iterator[Asset]:
        raise NotImplementedError


class Asset(BaseAsset):
    """Known by its URI, which is its name if it has no other."""

    def __init__(
        self,
        name: str | None = None,
        uri: Any = None,
        *,
        group: str = "asset",
        extra: dict[str, Any] | None = None,
        watchers: Sequence[object] = (),
    ) -> None:
        if isinstance(uri, Mapping):
            # Dataset(uri, extra)
            uri, extra = None, dict(uri)
        if watchers:
            raise DefinitionError("Asset watchers are not supported. Schedule the DAG with OnMessage or OnFile.")
        text = str(uri or name or "")
        if not text.strip():
            raise DefinitionError("An asset needs a name or a URI. Pass one, such as 's3://bucket/orders'.")
        scheme, found, rest = text.partition("://")
        self.uri = f"{scheme.lower()}://{rest.rstrip('/') or rest}" if found else text
        self.name = str(name or text)
        self.group = group
        self.extra = extra or {}
        if scope.recording:
            scope.recording.asset_uris[self.name] = self.uri

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> Asset:
        if name and scope.recording:
            uri = scope.recording.asset_uris.get(name)
            if uri is None:
                scope.warn(
                    f"Asset.ref(name={name!r}) matches only an asset whose URI is its name. Otherwise pass uri=."
                )
        return Asset(name, uri)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Asset) and self.uri == other.uri

    def __hash__(self) -> int:
        return hash(self.uri)

    def __fspath__(self) -> str:
        return self.uri

    def __repr__(self) -> str:
        return f"{type(self).__name__}(name={self.name!r}, uri={self.uri!r})"

    def serialize(self) -> dict[str, Any]:
        return {"name": self.name, "uri": self.uri, "extra": self.extra}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Asset:
        return Asset(**data)

    def condition(self) -> str:
        return self.uri

    def members(self) -> Iterator[Asset]:
        yield self


class AssetAlias(Asset):
    """A name for whichever assets a task chooses while it runs."""

    def __init__(self, name: str, *, group: str = "asset") -> None:
        self.name, self.uri, self.group, self.extra = name, _ALIAS + name, group, {}


class _Combination(BaseAsset):
    needs: ClassVar[Literal["all", "any"]]

    def __init__(self, *objects: BaseAsset) -> None:
        for each in objects:
            if not isinstance(each, BaseAsset):
                raise DefinitionError(f"{each!r:.60} is not an asset. Combine only assets with & and |.")
        self.objects = objects

    def condition(self) -> AssetCondition:
        parts: list[str | AssetCondition] = []
        for part in (each.condition() for each in self.objects):
            parts += part.of if isinstance(part, AssetCondition) and part.needs == self.needs else [part]
        return AssetCondition(self.needs, tuple(dict.fromkeys(parts)))

    def members(self) -> Iterator[Asset]:
        for each in self.objects:
            yield from each.members()


class AssetAll(_Combination):
    needs = "all"


class AssetAny(_Combination):
    needs = "any"


@dataclass
class Metadata:
    """Yielded by a task, to describe its update of an asset."""

    asset: Any
    extra: dict[str, Any] = field(default_factory=dict)
    alias: Any = None


def _as_asset(key: Any) -> Asset:
    return key if isinstance(key, Asset) else Asset(key)


@dataclass
class OutletEvent:
    extra: dict[str, Any] = field(default_factory=dict)
    added: list[tuple[Asset, dict[str, Any]]] = field(default_factory=list)

    def add(self, asset: Any, extra: dict[str, Any] | None = None) -> None:
        """For an alias: update this asset."""
        self.added.append((_as_asset(asset), extra or {}))


class OutletEvents:
    """`outlet_events`: what the task has to say about each outlet."""

    def __init__(self, outlets: Sequence[object]) -> None:
        self._outlets = [outlet for outlet in outlets if isinstance(outlet, Asset)]
        self._events: dict[Asset, OutletEvent] = defaultdict(OutletEvent)

    def __getitem__(self, key: Any) -> OutletEvent:
        named = (outlet for outlet in self._outlets if outlet.name == key)
        return self._events[next(named, None) or _as_asset(key)]

    def note(self, metadata: Metadata) -> None:
        self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.asset, metadata.extra)

    def updates(self) -> tuple[AssetUpdate, ...]:
        extras: dict[str, dict[str, Any]] = {}
        for outlet in self._outlets:
            event = self._events[outlet]
            if not isinstance(outlet, AssetAlias):
                extras[outlet.uri] = event.extra
            for asset, extra in event.added:
                extras[asset.uri] = extra
                extras[outlet.uri] = {**extra, _THROUGH_ALIAS: asset.uri}
        return tuple(AssetUpdate(uri, extra) for uri, extra in extras.items())


class InletEvents:
    def __getitem__(self, key: object) -> Any:
        raise AirflowFailException(
            "inlet_events is not supported: past updates are not kept. Use triggering_asset_events."
        )


@dataclass
class AssetEvent:
    uri: str
    extra: dict[str, Any]
    source_dag_id: str | None
    source_task_id: str | None
    source_run_id: str | None
    timestamp: datetime | None
    run: Any = field(default=None, repr=False, compare=False)

    @property
    def asset(self) -> Asset:
        return Asset(self.uri)

    dataset = asset

    @property
    def source_dag_run(self) -> Any:
        view = self.run.host.run(self.source_dag_id, self.source_run_id) if self.source_run_id else None
        return view and type(self.run)(view, self.run.dag, self.run.host)


class TriggeringEvents(dict[Any, list[AssetEvent]]):
    """The updates that started a run, by asset. Airflow 2 has URIs for keys and 3 has assets; either finds them."""

    def __init__(self, run: Any, assets: Sequence[Asset]) -> None:
        known = {asset.uri: asset for asset in assets}
        events = run.conf.get("events")
        for data in events if isinstance(events, list) else ():
            if isinstance(data, dict) and "uri" in data and "source_dag_id" in data:
                extra = dict(data.get("extra") or {})
                uri = extra.pop(_THROUGH_ALIAS, data["uri"])
                at = datetime.fromisoformat(data["timestamp"]) if data.get("timestamp") else None
                source = (data.get(f"source_{part}_id") for part in ("dag", "task", "run"))
                key = uri if run.dag.airflow_version == 2 else known.get(uri) or Asset(uri)
                self.setdefault(key, []).append(AssetEvent(uri, extra, *source, at, run))  # type: ignore[call-arg]

    def __missing__(self, key: Any) -> list[AssetEvent]:
        wanted = _as_asset(key)
        return next((events for known, events in self.items() if _as_asset(known) == wanted), [])

"""The updates of assets, as a task describes its own and reads those of others."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from tidewheel import limits
from tidewheel.authoring import dates
from tidewheel.authoring.arguments import listed
from tidewheel.authoring.assets import Asset, AssetAlias, Metadata, chosen_among
from tidewheel.authoring.exceptions import AirflowFailException
from tidewheel.authoring.runs import DagRun
from tidewheel.model.jobs import AssetUpdate

_THROUGH_ALIAS = "__asset__"
"""In the extra of an alias's update: the asset behind it."""
_HISTORY = 1000
"""How many of an asset's past updates a task sees."""


@dataclass
class OutletEvent:
    extra: dict[str, Any] = field(default_factory=dict)
    added: list[tuple[Asset, dict[str, Any]]] = field(default_factory=list)
    partition_keys: set[str] = field(default_factory=set)

    def add(self, asset: Any, extra: dict[str, Any] | None = None) -> None:
        """For an alias: update this asset."""
        self.added.append((chosen_among((), asset), extra or {}))

    def add_partitions(self, keys: str | Sequence[str]) -> None:
        for key in listed(keys):
            if not (isinstance(key, str) and 0 < len(key) <= limits.ID_LENGTH):
                raise AirflowFailException(f"{key!r:.60} is no partition key. Use 1 to {limits.ID_LENGTH} characters.")
            self.partition_keys.add(key)


class _ByAsset(Mapping[Any, Any]):
    def __init__(self, declared: Sequence[object]) -> None:
        self._assets = [each for each in declared if isinstance(each, Asset)]

    def __getitem__(self, key: Any) -> Any:
        return self._of(self._assets[key] if isinstance(key, int) else chosen_among(self._assets, key))

    def __iter__(self) -> Iterator[Asset]:
        return iter(self._assets)

    def __len__(self) -> int:
        return len(self._assets)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> Any:
        return self[uri or name]

    def for_asset_alias(self, *, name: str) -> Any:
        return self[AssetAlias(name)]

    def _of(self, asset: Asset) -> Any:
        raise NotImplementedError


class OutletEvents(_ByAsset):
    """`outlet_events`: what the task has to say about each outlet."""

    def __init__(self, outlets: Sequence[object]) -> None:
        super().__init__(outlets)
        self._events: dict[Asset, OutletEvent] = defaultdict(OutletEvent)

    def _of(self, asset: Asset) -> OutletEvent:
        return self._events[asset]

    def note(self, metadata: Metadata) -> None:
        self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.asset, metadata.extra)

    def updates(self, run: DagRun) -> Iterator[AssetUpdate]:
        """An update is of the run's own partition, unless the task names others."""
        extras: dict[Asset, dict[str, Any]] = {}
        for outlet in self._assets:
            event = self._events[outlet]
            if not isinstance(outlet, AssetAlias):
                extras[outlet] = event.extra
            for asset, extra in event.added:
                extras[asset] = extra
                extras[outlet] = {**extra, _THROUGH_ALIAS: asset.uri}
        for asset, extra in extras.items():
            keys: Sequence[str | None] = sorted(self._events[asset].partition_keys)
            for key in keys or [run.partition_key]:
                date = run.partition_date if key == run.partition_key else None
                yield AssetUpdate(asset.uri, extra, key, date.isoformat() if date else None)


class AssetEvent:
    def __init__(self, run: DagRun, data: Mapping[str, Any]) -> None:
        self._run = run
        self.extra = dict(data.get("extra") or {})
        self.uri = self.extra.pop(_THROUGH_ALIAS, data["uri"])
        self.asset = self.dataset = Asset(self.uri)
        self.timestamp = datetime.fromisoformat(data["timestamp"]) if data.get("timestamp") else None
        self.source_dag_id, self.source_task_id = data["source_dag_id"], data.get("source_task_id")
        self.source_run_id, self.source_map_index = data.get("source_run_id"), data.get("source_map_index", -1)
        self.partition_key = data.get("partition_key")

    def __repr__(self) -> str:
        return f"AssetEvent(uri={self.uri!r}, extra={self.extra!r}, source_dag_id={self.source_dag_id!r})"

    @property
    def source_dag_run(self) -> DagRun | None:
        view = self._run.host.run(self.source_dag_id, self.source_run_id) if self.source_run_id else None
        return DagRun(view, self._run.dag, self._run.host) if view else None


class _Past(list[AssetEvent]):
    def after(self, after: str | datetime) -> Self:
        moment = dates.utc_instant("after", after)
        return type(self)(event for event in self if event.timestamp and event.timestamp >= moment)

    def before(self, before: str | datetime) -> Self:
        moment = dates.utc_instant("before", before)
        return type(self)(event for event in self if event.timestamp and event.timestamp <= moment)

    def ascending(self, ascending: bool = True) -> Self:
        return type(self)(sorted(self, key=lambda event: event.timestamp or dates.utc_epoch(), reverse=not ascending))

    def limit(self, limit: int) -> Self:
        return type(self)(self[:limit])


class InletEvents(_ByAsset):
    """`inlet_events`: the past updates of each inlet, the oldest first."""

    def __init__(self, run: DagRun, inlets: Sequence[object]) -> None:
        super().__init__(inlets)
        self._run = run

    def _of(self, asset: Asset) -> _Past:
        updates = self._run.host.asset_updates(asset.uri, _HISTORY)
        return _Past(AssetEvent(self._run, json.loads(text)) for text in updates)


class TriggeringEvents(dict[Any, list[AssetEvent]]):
    """The updates that started a run, by asset. Airflow 2 has URIs for keys and 3 has assets; either finds them."""

    def __init__(self, run: DagRun, assets: Sequence[Asset]) -> None:
        self._assets = assets
        known = {asset.uri: asset for asset in assets}
        events = run.conf.get("events")
        for data in events if isinstance(events, list) else ():
            if isinstance(data, dict) and "uri" in data and "source_dag_id" in data:
                event = AssetEvent(run, data)
                key = event.uri if run.dag.airflow_version == 2 else known.get(event.uri, event.asset)
                self.setdefault(key, []).append(event)

    def __missing__(self, key: Any) -> list[AssetEvent]:
        wanted = chosen_among(self._assets, key)
        return next((events for events in self.values() if events[0].asset == wanted), [])

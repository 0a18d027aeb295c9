"""Assets, which Airflow 2 calls Datasets: what tasks update, and what other DAGs wait for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tidewheel.authoring import scope
from tidewheel.authoring.exceptions import DefinitionError
from tidewheel.model.events import AssetCondition

_ALIAS = "alias:"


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
        access_control: object = None,
    ) -> None:
        if isinstance(uri, Mapping):
            # Dataset(uri, extra)
            uri, extra = None, dict(uri)
        if watchers:
            raise DefinitionError("Asset watchers are not supported. Schedule the DAG with OnMessage or OnFile.")
        if access_control:
            scope.warn("access_control has no effect: any DAG of a stack may update any asset. Give each team a stack.")
        if hasattr(uri, "conn_id"):
            uri = f"{uri.protocol}://{uri.path}"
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


@dataclass
class AssetAccessControl:
    """Which teams may update an asset. A stack is one team, so it has nothing to restrict."""

    producer_teams: Sequence[str] = ()
    consumer_teams: Sequence[str] = ()
    allow_global: bool = True


def chosen_among(assets: Sequence[Asset], key: Any) -> Asset:
    """By itself, its name or its URI."""
    if isinstance(key, Asset):
        return key
    return next((asset for asset in assets if asset.name == key), None) or Asset(key)

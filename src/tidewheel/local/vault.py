"""Variables and Connections in the embedded store."""

from tidewheel.engine.ports import Key, Store
from tidewheel.engine.world import FORMAT
from tidewheel.model.jobs import SecretKind


class StoreVault:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, kind: SecretKind, name: str) -> str | None:
        item = self._store.get(Key(kind, name))
        return str(item["value"]) if item else None

    def set(self, kind: SecretKind, name: str, value: str | None) -> None:
        if value is None:
            self._store.delete(Key(kind, name))
        else:
            self._store.write(Key(kind, name), {}, {"value": value, "v": FORMAT})

    def names(self, kind: SecretKind) -> list[str]:
        return [name for name, _ in self._store.query(kind, None, None)]

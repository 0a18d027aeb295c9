"""`task_state_store` and `asset_state_store`: values that outlive a try, and a run."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from tidewheel import limits
from tidewheel.authoring import dates, xcom
from tidewheel.authoring.assets import Asset, chosen_among
from tidewheel.authoring.exceptions import AirflowFailException
from tidewheel.authoring.runs import DagRun

NEVER_EXPIRE = timedelta.max


class StateStore:
    def __init__(self, run: DagRun, asset: str | None = None) -> None:
        self._host, self._asset = run.host, asset

    def _uri(self) -> str | None:
        return self._asset

    def get(self, key: str, default: Any = None) -> Any:
        text = self._host.recall(self._uri(), key)
        value, expires = (default, None) if text is None else xcom.decode(text)
        return default if expires and expires <= dates.utcnow() else value

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        data = xcom.encode(
            [value, None if retention is None or retention == NEVER_EXPIRE else dates.utcnow() + retention]
        )
        if len(data) > limits.XCOM_BYTES:
            raise AirflowFailException(f"The state {key!r} is past {limits.XCOM_BYTES // limits.MB} MB. Keep it in S3.")
        self._host.remember(self._uri(), key, data.decode())

    def delete(self, key: str) -> None:
        self._host.forget(self._uri(), key)

    def clear(self) -> None:
        self._host.forget(self._uri(), None)

    async def aget(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)

    async def aset(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        self.set(key, value, retention=retention)

    async def adelete(self, key: str) -> None:
        self.delete(key)

    async def aclear(self) -> None:
        self.clear()


class AssetStateStores(StateStore):
    """Indexed by one of the task's inlets or outlets. If it has just one, this is that one's store."""

    def __init__(self, run: DagRun, declared: Sequence[object]) -> None:
        super().__init__(run)
        self._run, self._assets = run, list(dict.fromkeys(each for each in declared if isinstance(each, Asset)))

    def __getitem__(self, key: Any) -> StateStore:
        return StateStore(self._run, chosen_among(self._assets, key).uri)

    def _uri(self) -> str:
        if len(self._assets) != 1:
            raise AirflowFailException(f"The task has {len(self._assets)} assets. Write asset_state_store[asset].")
        return self._assets[0].uri

"""A job's output on its way to the log: secrets masked, and a flood cut to its start and its end."""

import json
from collections.abc import Callable, Iterable

from tidewheel import limits

_HIDDEN = b"***"
_NOTE_BYTES = 100
_ENDING_BYTES = 4 * limits.KB
FLOOD = 8
"""How many times `limits.LOG_BYTES` a job may write before we take it to be writing without end."""


class Masker:
    """Hides secrets in a stream, wherever its chunks happen to end."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: set[str] = set()
        self._spellings: set[bytes] = set()
        self._held = b""
        self._covered = 0
        """How many of the held bytes belong to a mask that has been written already."""
        for secret in secrets:
            self.add(secret)

    def add(self, secret: str) -> None:
        if secret.strip():
            self.secrets.add(secret)
            for spelling in (secret, secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1]):
                self._spellings.add(spelling.encode())

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        return self._hide(data, len(data), 0)[0].decode()

    def feed(self, chunk: bytes) -> bytes:
        """Return what is safe to show, holding back an ending that may turn out to start a secret."""
        if not self._spellings:
            return chunk
        data = self._held + chunk
        cut = min(_unfinished(data, spelling) for spelling in self._spellings)
        shown, self._covered = self._hide(data, cut, self._covered)
        self._held = data[cut:]
        return shown

    def flush(self) -> bytes:
        shown, _ = self._hide(self._held, len(self._held), self._covered)
        self._held, self._covered = b"", 0
        return shown

    def _hide(self, data: bytes, cut: int, covered: int) -> tuple[bytes, int]:
        """Mask `data[:cut]`, and say how far past the cut the last mask reaches. Overlapping secrets share a mask."""
        spans = []
        for spelling in self._spellings:
            start = -1
            while 0 <= (start := data.find(spelling, start + 1)) < cut:
                spans.append((start, start + len(spelling)))
        parts = []
        for start, end in sorted(spans):
            if start >= covered:
                parts += [data[covered:start], _HIDDEN]
            covered = max(covered, end)
        parts.append(data[covered:cut])
        return b"".join(parts), max(covered - cut, 0)


def _unfinished(data: bytes, secret: bytes) -> int:
    """Where the longest ending of `data` that starts the secret begins."""
    start = max(len(data) - len(secret), -1)
    while (start := data.find(secret[0], start + 1)) >= 0:
        if secret.startswith(data[start:]):
            return start
    return len(data)


class Log:
    """Passes the start of the output on as it comes, and the end when it is closed."""

    def __init__(self, sink: Callable[[bytes], None], secrets: Iterable[str] = ()) -> None:
        self.masker = Masker(secrets)
        self._sink = sink
        self._tail_bytes = min(limits.MB, limits.LOG_BYTES // 4)
        self._room = limits.LOG_BYTES - self._tail_bytes - _NOTE_BYTES
        self._tail = bytearray()
        self._written = 0
        self._dropped = 0
        self._ending = b""

    @property
    def flooded(self) -> bool:
        return self._written > FLOOD * limits.LOG_BYTES

    def write(self, data: bytes) -> None:
        self._written += len(data)
        self._ending = (self._ending + data[-_ENDING_BYTES:])[-_ENDING_BYTES:]
        self._keep(self.masker.feed(data))

    def say(self, line: str) -> None:
        mid_line = self._ending[-1:] not in (b"", b"\n")
        self.write(b"\n" * mid_line + line.encode(errors="replace") + b"\n")

    def ending(self) -> str:
        """The last lines, not masked: about as much as a chain of tracebacks takes."""
        return self._ending.decode(errors="replace")

    def close(self) -> None:
        self._keep(self.masker.flush())
        if self._dropped:
            self._sink(f"\n[The log is too long to keep whole: {self._dropped:,} bytes are left out here.]\n".encode())
        if self._tail:
            self._sink(bytes(self._tail))

    def _keep(self, data: bytes) -> None:
        if head := data[: self._room]:
            self._room -= len(head)
            self._sink(head)
        self._tail += data[len(head) :]
        if (excess := len(self._tail) - self._tail_bytes) > 0:
            self._dropped += excess
            del self._tail[:excess]

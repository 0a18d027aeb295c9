"""What a run item says of one task instance, and how many such records fold into a few bytes."""

import zlib
from collections.abc import Iterator, Mapping

import msgspec
from msgspec import Struct

from tidewheel.engine.timing import MINUTE
from tidewheel.model.states import WAITING, TaskState

Ref = tuple[int, int]
"""A task instance: its node, and its map index or -1."""


class Record(Struct, frozen=True, array_like=True):
    """Stored by position: add new fields at the end."""

    state: TaskState = TaskState.NONE
    turn: int = 0
    """Rises with every claim, so it names the attempt item. A try of a sensor takes a turn for each poke."""
    tries: int = 0
    epoch: int = 0
    """The run's epoch when the task was last claimed or edited."""
    cleared_tries: int = 0
    """Tries that do not count against `retries`, since they came before a clear."""
    length: int | None = None
    """Only where a mapped task needs it: of the returned list or, for a mapped instance, 1 if it returned a value."""
    skips: bytes = b""
    """The nodes that this task chose to skip, a bit each."""
    void: bool = False
    """The turn was ended by someone other than its worker, so its attempt item is not to be believed."""
    at: int = 0
    """When it started, while running; when it goes on, while waiting, or 0 for as soon as there is room."""
    armed: bool = False
    """A delayed message was sent for `at`, so the run need not be due by then."""
    token: str = ""
    lane: int = 0
    lease: int = 0
    launched: bool = False
    """A container was launched for the turn, and has not taken it over."""

    def supersedes(self, other: "Record") -> bool:
        return (self.epoch, self.turn) > (other.epoch, other.turn)

    def folded(self) -> "Record":
        """Alike records share a line of the fold, so waits are rounded up to the minute. Timers stay exact."""
        if self.state in WAITING:
            return msgspec.structs.replace(self, at=-(-self.at // MINUTE) * MINUTE)
        return self


UNTOUCHED = Record()
_DEFAULTS = msgspec.structs.astuple(UNTOUCHED)
decode_record = msgspec.msgpack.Decoder(Record).decode


def encode_record(record: Record) -> bytes:
    """Without trailing defaults, which halves a settled record. Every write is billed by the whole item's size."""
    values = msgspec.structs.astuple(record)
    length = len(values)
    while length and values[length - 1] == _DEFAULTS[length - 1]:
        length -= 1
    return msgspec.msgpack.encode(values[:length])


def field_of(ref: Ref) -> str:
    node, index = ref
    return f"t{node}" if index < 0 else f"t{node}_{index}"


def ref_of(field: str) -> Ref:
    node, _, index = field[1:].partition("_")
    return int(node), int(index or -1)


def to_bytes(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8)


def members(bits: int) -> Iterator[int]:
    digits = f"{bits:b}"[::-1]
    position = digits.find("1")
    while position >= 0:
        yield position
        position = digits.find("1", position + 1)


_decode_fold = msgspec.msgpack.Decoder(list[tuple[Record, int, bytes]]).decode


class Fold:
    """For each distinct record, the instances that have it, as bits: over one node's indexes, or over unmapped nodes.

    Ten thousand successes take under a hundred bytes, and comparing two folds costs only what differs.
    """

    def __init__(self, data: bytes = b"") -> None:
        lines = _decode_fold(zlib.decompress(data)) if data else []
        self._bits = {(record, node): int.from_bytes(bits) for record, node, bits in lines}

    def since(self, older: "Fold") -> Iterator[tuple[Ref, Record]]:
        for (record, node), bits in self._bits.items():
            for bit in members(bits & ~older._bits.get((record, node), 0)):
                yield ((bit, -1) if node < 0 else (node, bit)), record

    def encode(self, held: Mapping[Ref, Record], changes: Mapping[Ref, Record]) -> bytes:
        """This fold, which holds `held`, with the changes made."""
        bits = dict(self._bits)
        for (node, index), record in changes.items():
            line, bit = (-1, 1 << node) if index < 0 else (node, 1 << index)
            if (old := held.get((node, index))) is not None:
                bits[old, line] &= ~bit
            bits[record, line] = bits.get((record, line), 0) | bit
        lines = [(record, line, to_bytes(value)) for (record, line), value in bits.items() if value]
        return zlib.compress(msgspec.msgpack.encode(lines))

"""What the supervisor and its children say to each other: typed JSON in frames, never pickle.

Orders go down a child's own socket. Each message up travels on a new socket, which the child passes along its own and
on which the answer comes back. So threads, forks and a signal in mid-call need no lock and leave no stale reply.
"""

import json
import socket
import struct
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_type_hints

import msgspec
from msgspec import Raw, Struct

from tidewheel.model.graph import ParsedFile
from tidewheel.model.jobs import Host, Job, Outcome, Vault
from tidewheel.model.traits import Traits

IMPORT_TIMEOUT = 30.0
CUT_OFF = 213
"""The exit status of a child that could not report, because user code closed its socket."""
NUMBER = struct.Struct("!i")
"""A frame's length, a process id or an exit status."""
Purpose = Literal["run", "describe", "review"]
"""Why a file is loaded: to run its tasks, for its graphs, or for those and what the migration report needs."""


class Folder(Struct, frozen=True):
    """A bundle on disk."""

    root: str
    annex: str
    """For what is made from it, such as an unpacked plugins.zip."""
    in_place: bool


class Place(Struct, frozen=True):
    """Where user code runs."""

    work: str
    temp: str


class Adopt(Struct, frozen=True):
    """The first frame to a zygote: what it must clear away when the supervisor has gone."""

    family: int
    scratch: str


class Fork(Struct, frozen=True, tag=True):
    """Comes with three descriptors: the new child's socket, its output, and a pipe for its id and exit status."""

    mark: int


class Survey(Struct, frozen=True, tag=True):
    root: str


class Load(Struct, frozen=True, tag=True):
    folder: Folder
    file: str
    place: Place
    environ: dict[str, str | None]
    """How the supervisor's environment has changed since the zygote started."""
    purpose: Purpose


class Run(Struct, frozen=True, tag=True):
    job: Job
    place: Place | None
    """None if the job runs in the process that loaded its file."""


class Warm(Struct, frozen=True, tag=True):
    folder: Folder
    modules: tuple[str, ...]


Order = Fork | Survey | Load | Run | Warm


class Inputs(Struct, frozen=True, array_like=True):
    """What loading a file looked at in its bundle."""

    paths: tuple[str, ...]
    """Read, or asked about. They need not exist."""
    listed: tuple[str, ...]
    modules: tuple[str, ...]
    """The last part of each name that was imported, with or without success."""


class Call(Struct, frozen=True, tag=True):
    port: str
    method: str
    arguments: Raw


class Mask(Struct, frozen=True, tag=True):
    text: str


class Allow(Struct, frozen=True, tag=True):
    """The folder's settings give loading this long, rather than `IMPORT_TIMEOUT`."""

    seconds: float


class Surveyed(Struct, frozen=True, tag=True):
    files: tuple[str, ...]


class Loaded(Struct, frozen=True, tag=True):
    forkable: bool
    """Whether a fork of this process is as good as a new load."""
    imported: tuple[str, ...]
    parsed: ParsedFile | None = None
    inputs: Inputs | None = None
    """None if loading depended on something outside the bundle."""
    traits: tuple[Traits, ...] = ()


class Finished(Struct, frozen=True, tag=True):
    outcome: Outcome
    imported: tuple[str, ...] = ()


class Importing(Struct, frozen=True, tag=True):
    """Names what to blame if warming goes no further."""

    module: str


class Warmed(Struct, frozen=True, tag=True):
    pass


Message = Call | Mask | Allow | Surveyed | Loaded | Finished | Importing | Warmed


class Answer(Struct, frozen=True):
    value: Raw = Raw(b"null")
    error: tuple[str, str] | None = None
    """The name of a class in `tidewheel.errors`, and the message."""


class Method(NamedTuple):
    parameters: tuple[str, ...]
    arguments: msgspec.json.Decoder[Any]
    result: msgspec.json.Decoder[Any]


def _methods(protocol: type) -> dict[str, Method]:
    found = {}
    for name, function in vars(protocol).items():
        if not name.startswith("_"):
            hints = get_type_hints(function)
            result = hints.pop("return")
            arguments = tuple.__class_getitem__(tuple(hints.values()))
            found[name] = Method(tuple(hints), msgspec.json.Decoder(arguments), msgspec.json.Decoder(result))
    return found


PORTS = {"host": _methods(Host), "vault": _methods(Vault)}
ORDERS: msgspec.json.Decoder[Order] = msgspec.json.Decoder(Order)
MESSAGES: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)
ANSWERS = msgspec.json.Decoder(Answer)


def _plain(value: object) -> object:
    """User code is fond of subclasses, such as pendulum's dates and Jinja's strings."""
    if isinstance(value, datetime):
        return datetime.isoformat(value)
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"Tidewheel cannot pass on a value of type {type(value).__name__}.")


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=_plain)
    except UnicodeEncodeError:  # Half a surrogate pair, as in an error that quotes an undecodable file name.
        return json.dumps(msgspec.to_builtins(value, enc_hook=_plain), ensure_ascii=False).encode(errors="replace")


def send(channel: socket.socket, value: object, descriptors: Sequence[int] = ()) -> None:
    body = encode(value)
    frame = NUMBER.pack(len(body)) + body
    sent = socket.send_fds(channel, [frame], descriptors) if descriptors else 0
    if sent < len(frame):
        channel.sendall(frame[sent:])


def receive(channel: socket.socket) -> tuple[bytearray, list[int]]:
    """Wait for one frame, and any descriptors that came with it."""
    header, descriptors, _, _ = socket.recv_fds(channel, NUMBER.size, 3)
    if len(header) < NUMBER.size:
        raise EOFError
    body = bytearray(NUMBER.unpack(header)[0])
    rest = memoryview(body)
    while rest:
        if not (count := channel.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return body, descriptors

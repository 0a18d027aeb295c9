"""How the depth of a chain of runs follows a task's messages and files out of Tidewheel and back in.

On AWS it rides in the X-Ray trace id, which SDKs on Lambda send unasked and which SQS and S3 pass on. A folder has no
such header, so under `tidewheel dev` a task leaves a note for each file that it writes in the inbox.
"""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Any

TRACE = "_X_AMZN_TRACE_ID"
INBOX = "TIDEWHEEL_INBOX"
NOTES = "TIDEWHEEL_INBOX_NOTES"

_MARK = "71de3ee1"
"""Begins the random part of our trace ids. One foreign id in four billion has it too."""
_OURS = re.compile(rf"Root=1-[0-9a-f]{{8}}-{_MARK}([0-9a-f]{{4}})")


def trace_header(depth: int, now: float) -> str:
    return f"Root=1-{int(now):08x}-{_MARK}{depth:04x}{os.urandom(6).hex()};Parent={os.urandom(8).hex()};Sampled=0"


def depth_in(header: str | None) -> int:
    found = _OURS.search(header or "")
    return int(found[1], 16) if found else 0


def pass_on(depth: int, now: float) -> None:
    """Give this depth to the events that this process causes from now on."""
    os.environ[TRACE] = trace_header(depth, now)
    inbox, notes = os.environ.get(INBOX), os.environ.get(NOTES)
    if not (inbox and notes):
        return

    def note(action: str, arguments: tuple[Any, ...]) -> None:
        if action == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR):
            target = arguments[0]
        elif action in ("os.rename", "os.link"):
            target = arguments[1]
        else:
            return
        if not isinstance(target, int) and (path := os.path.realpath(os.fsdecode(target))).startswith(inbox + os.sep):
            _note_of(Path(notes), path).write_text(str(depth))

    sys.addaudithook(note)


def take_note(notes: Path, file: Path) -> int:
    """The depth of a file in the inbox. Whoever writes it next starts afresh."""
    note = _note_of(notes, os.path.realpath(file))
    try:
        depth = note.read_text()
        note.unlink()
    except FileNotFoundError:
        return 0
    return int(depth or 0)


def _note_of(notes: Path, path: str) -> Path:
    return notes / hashlib.sha256(os.fsencode(path)).hexdigest()

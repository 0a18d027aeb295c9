"""How the depth of a chain of runs follows a task's messages and files out of Tidewheel and back in.

On AWS it rides in the X-Ray trace id, which SDKs on Lambda send unasked and which SQS and S3 pass on. A folder has no
such header, so `tidewheel dev` goes by when a file was written.
"""

import os
import re

TRACE = "_X_AMZN_TRACE_ID"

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

"""The real clock, for every runtime but the simulator."""

import os
import time
from base64 import b64encode


class SystemClock:
    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def sleep(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)

    def token(self) -> str:
        return b64encode(os.urandom(6), altchars=b"Zz").decode()


class SkippingClock(SystemClock):
    """Real time, except that the embedded runtime moves it on whenever there is nothing to do but wait."""

    skipped = 0

    def now(self) -> int:
        return super().now() + self.skipped

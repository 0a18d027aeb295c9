"""Telling a loop through the inbox from files that merely arrive while tasks run, in virtual time."""

import random
from contextlib import ExitStack

import pytest

from tidewheel import limits
from tidewheel.local.causes import Causes

STEP = 200


class Clock:
    time = 10**6

    def now(self):
        return self.time


def play(seconds, job_seconds, outside, writes):
    """The depth of each file announced. `outside` is how often another program drops one, in seconds."""
    clock, chance = Clock(), random.Random(1)
    causes = Causes(clock)
    files, jobs, depths = [clock.time], [], []
    next_drop = clock.time
    for _ in range(seconds * 1000 // STEP):
        clock.time += STEP
        if outside and clock.time >= next_drop:
            files.append(clock.time)
            next_drop = clock.time + outside * chance.uniform(500, 1500)
        while jobs and jobs[0][0] <= clock.time:
            files += [clock.time] * writes
            jobs.pop(0)[1].close()
        for changed in [changed for changed in files if changed <= clock.time - 1000]:
            if (depth := causes.depth(changed, ["d"])) is not None:
                files.remove(changed)
                depths.append(depth)
                if depth >= limits.TRIGGER_DEPTH:
                    return depths, files
                jobs.append((clock.time + job_seconds * 1000, ExitStack()))
                jobs[-1][1].enter_context(causes.running(depth))
    return depths, [changed for changed in files if changed < clock.time - (job_seconds + 3 * outside + 5) * 1000]


@pytest.mark.parametrize("job_seconds", [0.2, 30])
def test_a_loop_reaches_the_brake(job_seconds):
    depths, _ = play(5000, job_seconds, outside=0, writes=True)
    assert depths == list(range(limits.TRIGGER_DEPTH + 1))


@pytest.mark.parametrize(("job_seconds", "outside"), [(2, 0.5), (10, 3), (60, 20)])
def test_a_steady_stream_from_outside_never_does_and_no_file_is_kept_back(job_seconds, outside):
    depths, overdue = play(int(400 * outside + 200), job_seconds, outside, writes=False)
    assert max(depths) == limits.TRIGGER_DEPTH // 2
    assert not overdue

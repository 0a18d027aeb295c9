"""Shows that the simulator can fail: python -m tests.simulator.mutants

Takes each condition out of the engine's writes in turn, and looks for a seed that notices. It saves those seeds for CI.
"""

import argparse
import json
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from tests.simulator.scenario import play

from tidewheel.engine.draft import Draft
from tidewheel.engine.world import World

RECORD = Path(__file__).with_name("mutants.json")
_KINDS = {r"t[\d_]+": "record", r"L\d+": "lane", r"g[01]": "generation", r"O.*": "debt", r"W.*": "watch"}


def _name(field, depth=2):
    """A condition is known by the function that sets it and the kind of field that it is on."""
    frame = sys._getframe(depth)
    while frame.f_code.co_name.startswith("<"):
        frame = frame.f_back
    kind = next((kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, field)), field)
    return f"{Path(frame.f_code.co_filename).stem}.{frame.f_code.co_name}: {kind}"


@contextmanager
def without(condition):
    """Gives the set of the conditions that are met with meanwhile."""
    seen, write, unchanged, init = set(), World.write, Draft.unchanged, Draft.__init__

    def stays(name):
        seen.add(name)
        return name != condition

    def weak_write(world, key, expect, change, until=None):
        # A draft's conditions have been sifted as they were added.
        if sys._getframe(1).f_code is not Draft.commit.__code__:
            expect = {field: value for field, value in expect.items() if stays(_name(field, 3))}
        return write(world, key, expect, change, until)

    def weak_unchanged(draft, *fields):
        unchanged(draft, *[field for field in fields if stays(_name(field, 3))])

    def weak_init(draft, run, now):
        init(draft, run, now)
        if not stays("draft.__init__: epoch"):
            del draft.expect["epoch"]

    with patch.object(World, "write", weak_write), patch.multiple(Draft, unchanged=weak_unchanged, __init__=weak_init):
        yield seen


def notices(condition, seed):
    with without(condition):
        try:
            play(seed)
        except Exception:
            return True
    return False


def conditions(seeds):
    with without(None) as seen:
        for seed in seeds:
            play(seed)
    return seen


def hunt(condition, seeds):
    return next((seed for seed in seeds if notices(condition, seed)), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="the most seeds to try on each")
    parser.add_argument("--jobs", type=int, help="processes; by default one a core")
    options = parser.parse_args()
    record = json.loads(RECORD.read_text())
    names = sorted(conditions(range(200)))
    seeds = [[record.get(name) or 0, *range(options.count)] for name in names]
    with ProcessPoolExecutor(options.jobs) as pool:
        found = {}
        for name, found[name] in zip(names, pool.map(hunt, names, seeds), strict=True):
            print(f"{name:45} {'not noticed' if found[name] is None else f'seed {found[name]}'}", flush=True)
    RECORD.write_text(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()

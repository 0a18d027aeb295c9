"""Measures what docs/performance.md reports. Run it on a machine that is doing nothing else."""

import argparse
from importlib import import_module

from benchmarks.figures import show

PARTS = "speed", "startup", "bills", "scale", "waits", "views"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    for part in parts:
        module = import_module(f"benchmarks.{part}")
        print(f"\n{module.__doc__}\n")
        show(module.measure())


if __name__ == "__main__":
    main()

import json
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "events"


def sample(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def record(name, **changes):
    return sample(name)["Records"][0] | changes

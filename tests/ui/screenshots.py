"""Photographs every view, light and dark: `python -m tests.ui.screenshots FOLDER`. docs/console.png is run-light."""

import sys
import tempfile
from pathlib import Path
from urllib.parse import quote

from tests import console


def fill(dev):
    (dev.path / "inbox/invoices").mkdir()
    (dev.path / "inbox/invoices/march.csv").write_text("id\n")
    for dag_id in ("daily_revenue", "customer_sync", "shards", "warehouse_models"):
        dev.until(lambda dag_id=dag_id: is_idle(dev.service, dag_id), 600)


def is_idle(service, dag_id):
    runs = service.runs.of(dag_id)
    return runs and not service.dags.get(dag_id).due_count and all(run.state.ended for run in runs)


def views(service):
    """For each picture: its name, its address and the key to press there."""
    revenue, sync, shards, models, feed = (
        f"/dags/{dag_id}/runs/{quote(service.runs.of(dag_id)[0].run_id)}"
        for dag_id in ("daily_revenue", "customer_sync", "shards", "warehouse_models", "partner_feed")
    )
    dag, failed = "/dags/daily_revenue", f"{revenue}/tasks/load_warehouse"
    pages = {"dags": "/", "activity": "/activity", "grid": dag, "run": revenue, "log": failed, "missing": "/dags/shard"}
    pages |= {f"dag-{tab}": f"{dag}/{tab}" for tab in ("graph", "runs", "backfills", "code", "about")}
    pages |= {f"run-{tab}": f"{revenue}/{tab}" for tab in ("timeline", "tasks", "details")}
    pages |= {"mapped": f"{revenue}/tasks/convert", "values": f"{revenue}/tasks/convert/mapped/1/values"}
    pages |= {"task-details": f"{failed}/details", "sensor": f"{feed}/tasks/wait_for_file", "no-runs": "/dags/invoices"}
    for size, run in (("3", sync), ("500", shards), ("500-groups", models)):
        pages |= {
            f"{size}-grid": run.partition("/runs")[0],
            f"{size}-graph": run,
            f"{size}-timeline": f"{run}/timeline",
        }
    pages |= {"500-open": f"{shards}?flip=crowd:shard_000", "500-log": f"{shards}/tasks/shard_317"}
    pages |= {"500-groups-open": f"{models}?flip=group:domain_01"}
    dialogs = [("trigger", dag, "t"), ("backfill", dag, "b"), ("clear", failed, "c"), ("keys", "/", "?")]
    return [*((name, path, None) for name, path in pages.items()), *dialogs]


def photograph(link, shots, folder, schemes=("light", "dark")):
    with console.chromium() as browser:
        for scheme in schemes:
            page = browser.new_page(viewport={"width": 1440, "height": 820}, color_scheme=scheme)
            page.on("pageerror", lambda error: print(error.stack))
            page.goto(link)
            page.wait_for_selector("h1")
            for name, path, key in shots:
                page.goto(link.partition("/#")[0] + path)
                page.wait_for_selector("main")
                if key:
                    page.keyboard.press(key)
                page.wait_for_timeout(400)
                page.screenshot(path=folder / f"{name}-{scheme}.png")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        console.serving(Path(__file__).with_name("showcase"), Path(scratch)) as dev,
    ):
        fill(dev)
        photograph(dev.link, views(dev.service), Path(sys.argv[1]))

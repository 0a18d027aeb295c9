"""Short ways to say what user code does, and to ask what happened."""

from tidewheel.engine import keys
from tidewheel.model.jobs import Outcome, Suspension

SUCCESS, FAILURE = Outcome("success"), Outcome("failed", "Oops.")


def waits(seconds, *watches):
    return Outcome("suspended", suspension=Suspension(seconds, watches=watches))


def die(cluster):
    """The worker ends here with no chance to report, as when Lambda kills it."""
    cluster.kernel.crash_at = 2 * cluster.kernel.calls
    cluster.kernel.call("death", lambda: None)


def most_at_once(cluster, dag_id):
    """Call before the runs start. The list's one element is then the most that have been running together."""
    running, most = set(), [0]

    def observe(key, before, after):
        if keys.kind(key) == "run" and keys.run_ids(key)[0] == dag_id:
            (running.add if after["state"] == "running" else running.discard)(key)
            most[0] = max(most[0], len(running))

    cluster.store.observers.append(observe)
    return most


def started(cluster, dag_id=None):
    return [job.task_id for job in cluster.jobs if not job.callback and dag_id in (None, job.run.dag_id)]

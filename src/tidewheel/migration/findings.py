"""What the report can say of a line of code, each with its remedy."""

from typing import Literal, NamedTuple

from msgspec import Struct

Need = Literal["package", "variable", "connection"]
Obstacle = Literal["database", "subdag", "docker", "cluster", "command", "home", "handoff", "timeout", "import"]
NEEDS: tuple[Need, ...] = ("package", "variable", "connection")
LAMBDA_SECONDS = 900


class Place(NamedTuple):
    file: str
    line: int | None


class Finding(Struct, frozen=True):
    kind: Need | Obstacle
    name: str
    """The package, variable, command or path that it is about."""
    file: str
    line: int | None
    message: str

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)


def package(at: Place, name: str, reason: str) -> Finding:
    return Finding("package", name, *at, f"{reason} Add {name} to requirements.txt.")


def variable(at: Place, name: str) -> Finding:
    return Finding("variable", name, *at, f"The Variable {name} is not set. Create it with `tidewheel variables set`.")


def connection(at: Place, name: str) -> Finding:
    if name == "airflow_db":
        return database(at, "The connection airflow_db")
    message = f"The Connection {name} is not set. Create it with `tidewheel connections add`."
    return Finding("connection", name, *at, message)


def database(at: Place, name: str) -> Finding:
    message = (
        f"{name} uses Airflow's metadata database, and Tidewheel has none. "
        "Use Variable, Connection, XCom and DagRun.find, or the REST API."
    )
    return Finding("database", name, *at, message)


def subdag(at: Place, name: str) -> Finding:
    return Finding("subdag", name, *at, "SubDAGs do not run here, as they do not on Airflow 3. Use a TaskGroup.")


def docker(at: Place, name: str) -> Finding:
    message = f"{name} needs a Docker daemon, which Lambda and Fargate lack. Run the image with EcsRunTaskOperator."
    return Finding("docker", name, *at, message)


def cluster(at: Place, name: str) -> Finding:
    message = (
        "in_cluster=True expects the worker to be a pod, and here it is not. "
        "Name the cluster in a Connection, or use EksPodOperator."
    )
    return Finding("cluster", name, *at, message)


def command(at: Place, name: str, instead: str) -> Finding:
    message = f"Lambda has no {name} command. {instead}, or put a Linux build of it in the DAG folder's bin/."
    return Finding("command", name, *at, message)


def home(at: Place, path: str) -> Finding:
    message = (
        f"{path} does not exist here. Build the path from __file__ or $AIRFLOW_HOME to read from the DAG folder, "
        "and write under {{ run_dir }} or to S3."
    )
    return Finding("home", path, *at, message)


def handoff(at: Place, path: str, first: str, second: str) -> Finding:
    message = (
        f"The tasks {first} and {second} seem to share {path}, and on Lambda tasks share no disk. "
        "Keep the file under {{ run_dir }}, in S3 or on EFS."
    )
    return Finding("handoff", path, *at, message)


def timeout(at: Place, task_ids: list[str], seconds: float) -> Finding:
    others = f" and {len(task_ids) - 1:,} more" if len(task_ids) > 1 else ""
    message = (
        f"The execution_timeout of {task_ids[0]}{others} allows up to {seconds / 60:g} minutes, and Lambda stops a "
        f'task after {LAMBDA_SECONDS // 60}. Set queue="fargate" on those that need longer, and lower it on the rest.'
    )
    return Finding("timeout", task_ids[0], *at, message)


def unknown_import(at: Place, name: str) -> Finding:
    return Finding("import", name, *at, f"Tidewheel has no {name}. Remove the import, or do without it.")

"""Loading a file or folder, and running one of its DAGs once, with no state left behind."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from tidewheel.engine import manifests, publishing
from tidewheel.engine.ports import Ports
from tidewheel.errors import BadInput, NotFound
from tidewheel.local import home as homes
from tidewheel.local.blobs import FolderBlobs
from tidewheel.local.home import Home
from tidewheel.local.observing import Observed, Onlooker
from tidewheel.local.runtime import Runtime, SkippingClock
from tidewheel.local.source import FolderSource
from tidewheel.model import bundle as bundles
from tidewheel.model.graph import Graph, ParsedFile
from tidewheel.model.jobs import Parsed
from tidewheel.model.views import RunView, TriggerRequest
from tidewheel.runner.forks import ForkRunner
from tidewheel.service.core import Service


class Workbench:
    """A file or folder, loaded. A file is loaded alone, with its folder there for it to import and read."""

    def __init__(self, path: Path, home: Home, runner: ForkRunner, blobs: FolderBlobs) -> None:
        self._home, self._runner = home, runner
        self.root = path if path.is_dir() else path.parent
        source = FolderSource(self.root)
        files = source.read({name: revision for name, (revision, _) in source.list().items()})
        name = bundles.name_of(files)
        blobs.put(bundles.blob_name(name), bundles.pack(files))
        parsed = runner.parse(name, None)
        self._parsed = replace(parsed, files=tuple(f for f in parsed.files if path.is_dir() or f.file == path.name))
        self.graphs, duplicates = manifests.unique(self._parsed, {})
        self.errors = [*(error for file in self._parsed.files for error in file.errors), *duplicates]
        self.warnings = [warning for file in self._parsed.files for warning in file.warnings]
        self.ports: Ports = home.ports

    def choose(self, dag_id: str | None) -> Graph:
        names = ", ".join(sorted(self.graphs)[:20])
        if dag_id is None and len(self.graphs) == 1:
            return next(iter(self.graphs.values()))
        if not self.graphs:
            raise NotFound("No DAG was found. A DAG file mentions airflow or tidewheel, and creates a DAG as it loads.")
        if dag_id is None:
            raise BadInput(f"There are {len(self.graphs)} DAGs. Name one after the path: {names}.")
        if dag_id not in self.graphs:
            raise NotFound(f"There is no DAG {dag_id!r} here. There is: {names}.")
        return self.graphs[dag_id]

    def run(
        self, request: TriggerRequest, onlooker: Onlooker | None = None, show: Callable[[RunView], None] | None = None
    ) -> RunView:
        """Run a DAG to its end, with any that it triggers and waits for. Nothing else starts."""
        service = Service(self.ports)
        publishing.install(service.world, Parsed(self._parsed.code, tuple(map(_by_hand, self._parsed.files))))
        run = service.runs.trigger(request)
        runner = Observed(self._runner, onlooker) if onlooker else self._runner
        with Runtime(self._home, runner, FolderSource(self.root)) as runtime:
            try:
                while not service.runs.is_over(run.dag_id, run.run_id):
                    if runtime.failure:
                        raise runtime.failure
                    if show:
                        show(run)
                    runtime.progressed.wait(0.1)
                    runtime.progressed.clear()
            finally:
                runtime.retire()
                self._runner.close()
        return service.runs.get(run.dag_id, run.run_id)


def _by_hand(file: ParsedFile) -> ParsedFile:
    def quiet(graph: Graph) -> Graph:
        return replace(graph, profile=replace(graph.profile, listeners=(), assets=None, paused_at_creation=False))

    return replace(file, graphs=tuple(map(quiet, file.graphs)))


@contextmanager
def load(path: Path, *, skip_waits: bool = False, secrets_from: Path | None = None) -> Iterator[Workbench]:
    """`secrets_from` is a home whose Variables and Connections the DAGs use."""
    if not path.exists():
        raise NotFound(f"There is no file or folder {path}.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tidewheel-")))
        home = stack.enter_context(closing(Home(scratch, SkippingClock() if skip_waits else None, durable=False)))
        vault = stack.enter_context(closing(Home(secrets_from))).vault if secrets_from else home.vault
        blobs = FolderBlobs(scratch / "blobs")
        runner = stack.enter_context(ForkRunner(blobs, vault, homes.cache_folder()))
        yield Workbench(path.absolute(), home, runner, blobs)

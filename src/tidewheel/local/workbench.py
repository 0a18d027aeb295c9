"""The DAGs of a loaded file or folder, and running one of them once."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from tidewheel.engine import manifests, publishing, waits
from tidewheel.errors import BadInput, NotFound
from tidewheel.local.home import Home
from tidewheel.local.observing import Observed, Onlooker
from tidewheel.local.runtime import Runtime
from tidewheel.local.source import FolderSource
from tidewheel.model.graph import Graph, ParsedFile
from tidewheel.model.jobs import Vault
from tidewheel.model.views import RunView, TriggerRequest
from tidewheel.runner.forks import ForkRunner, Inspection
from tidewheel.service.core import Service

_NAMED = 20


class Workbench:
    def __init__(self, root: Path, home: Home, vault: Vault, runner: ForkRunner, inspection: Inspection) -> None:
        self._home, self._runner = home, runner
        self.root, self.vault, self.inspection = root, vault, inspection
        self.service, self.session = Service(home.ports), runner.session
        files = inspection.parsed.files
        self.graphs, self.duplicates = manifests.unique(inspection.parsed, {})
        self.errors = list(dict.fromkeys([*(error for file in files for error in file.errors), *self.duplicates]))
        self.warnings = list(dict.fromkeys(warning for file in files for warning in file.warnings))
        self.warnings += waits.warnings(self.graphs)

    def choose(self, dag_id: str | None) -> Graph:
        names = ", ".join(sorted(self.graphs)[:_NAMED]) + ", ..." * (len(self.graphs) > _NAMED)
        if dag_id is None and len(self.graphs) == 1:
            return next(iter(self.graphs.values()))
        if not self.graphs:
            raise NotFound("No DAG was found. A DAG file mentions airflow or tidewheel, and creates a DAG as it loads.")
        if dag_id is None:
            raise BadInput(f"There are {len(self.graphs):,} DAGs. Name one after the path: {names}.")
        if dag_id not in self.graphs:
            raise NotFound(f"There is no DAG {dag_id!r} here. There is: {names}.")
        return self.graphs[dag_id]

    def trigger(self, request: TriggerRequest) -> RunView:
        parsed = self.inspection.parsed
        publishing.install(self.service.world, replace(parsed, files=tuple(map(_by_hand, parsed.files))))
        return self.service.runs.trigger(request)

    def run(
        self, request: TriggerRequest, onlooker: Onlooker | None = None, show: Callable[[RunView], None] | None = None
    ) -> RunView:
        """Run a DAG to its end, with any that it triggers and waits for. Nothing else starts."""
        service, run = self.service, self.trigger(request)
        # Or each task that starts at once imports the file's libraries for itself, and all may pass the time allowed.
        self._runner.settle()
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

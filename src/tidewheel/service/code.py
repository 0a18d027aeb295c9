"""The code that a run used, or that a DAG has now."""

import io
import zipfile
from importlib.util import decode_source

from tidewheel.engine import catalog
from tidewheel.engine.run import Run
from tidewheel.engine.world import World
from tidewheel.model.bundle import blob_name
from tidewheel.service.views import SourceView


class Code:
    def __init__(self, world: World) -> None:
        self._world = world

    def of(self, dag_id: str, run_id: str | None = None) -> SourceView:
        """Only the DAG's own file: the rest of the folder may hold settings that are not for every viewer."""
        world = self._world
        live = catalog.live(world).entry(dag_id).version
        version = live if run_id is None else Run.load(world, dag_id, run_id).head.version
        file, bundle = catalog.layout_of(world, dag_id, version).graph.profile.file, version.code.bundle
        with zipfile.ZipFile(io.BytesIO(world.blob(blob_name(bundle)))) as archive:
            text = _read(archive, file)
        return SourceView(dag_id, file, bundle, text, current=version.code == live.code)


def _read(archive: zipfile.ZipFile, file: str) -> str:
    packed, is_packed, inner = file.partition(".zip/")
    if is_packed and file not in archive.namelist():
        return _read(zipfile.ZipFile(io.BytesIO(archive.read(f"{packed}.zip"))), inner)
    return decode_source(archive.read(file))

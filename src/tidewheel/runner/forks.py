"""The runner: every DAG file and every job gets a process of its own, forked from a warm parent.

supervisor   this process: threads, AWS clients, no user code
zygote       single-threaded, with the authoring package and libraries imported; one per set of requirements
loader       a fork of the zygote that has executed one DAG file; one per session
task         a fork of the loader, in its own process group; one per job
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from tidewheel.engine.ports import Blobs
from tidewheel.model.graph import ParsedFile
from tidewheel.model.jobs import Code, Parsed, Session, Vault
from tidewheel.model.traits import Traits
from tidewheel.runner.bundles import Bundles
from tidewheel.runner.environments import Environments
from tidewheel.runner.loaders import Site
from tidewheel.runner.nursery import Nursery
from tidewheel.runner.sessions import ForkSession


class Inspection(NamedTuple):
    parsed: Parsed
    traits: dict[str, tuple[Traits, ...]]
    """By file; empty unless a review was asked for."""
    packages: Path | None
    """Where the folder's requirements are installed, for as long as the runner is open."""


class ForkRunner:
    """Safe to share between threads. Several processes may share one cache."""

    def __init__(self, blobs: Blobs, vault: Vault, cache: Path) -> None:
        cache = cache.resolve()
        self._nursery = Nursery(cache / "scratch")
        self._blobs = blobs
        self._vault = vault
        self._bundles = Bundles(blobs, cache / "bundles")
        self._environments = Environments(blobs, cache / "environments")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End every process that this runner started. A job that is still running fails."""
        self._nursery.close()

    def settle(self) -> None:
        """Wait until the libraries that have been imported so far are warm."""
        self._nursery.settle()

    @contextmanager
    def session(self) -> Iterator[Session]:
        with closing(ForkSession(self._site, self._vault)) as session:
            yield session

    def parse(self, bundle: str, previous: Code | None) -> Parsed:
        from tidewheel.runner import parsing

        with self._prepared(bundle, previous.environment if previous else "") as (code, site, refused):
            return Parsed(code, (*refused, *parsing.parse(site, code, previous, self._blobs, self._vault)))

    def inspect(self, root: Path, file: str | None, *, review: bool = False) -> Inspection:
        """Load one file of a folder, or all, where they lie. This runner can then execute the code returned."""
        from tidewheel.runner import parsing

        with self._prepared(self._bundles.mount(root), "") as (code, site, refused):
            files = [file] if file else parsing.survey(site)
            results = parsing.load_each(site, files, self._vault, "review" if review else "describe")
            parsed = Parsed(code, (*refused, *(result.parsed for result in results)))
            return Inspection(parsed, {result.parsed.file: result.traits for result in results}, site.zygote.packages)

    @contextmanager
    def _prepared(self, bundle: str, last_good: str) -> Iterator[tuple[Code, Site, list[ParsedFile]]]:
        unpacked = self._bundles.obtain(bundle)
        try:
            environment, refused = self._environments.prepare(unpacked.root, last_good)
            code = Code(bundle, environment)
            with self._site(code, lambda work: work()) as site:
                yield code, site, refused
        finally:
            unpacked.hold.release()

    @contextmanager
    def _site(self, code: Code, slowly: Callable[[Callable[[], Any]], Any]) -> Iterator[Site]:
        bundle = self._bundles.find(code.bundle) or slowly(lambda: self._bundles.obtain(code.bundle))
        try:
            with self._nursery.borrow(
                code.environment, lambda: slowly(lambda: self._environments.obtain(code.environment))
            ) as zygote:
                yield Site(bundle, bundle.settings(), zygote)
        finally:
            bundle.hold.release()

"""For users' own tests: load DAGs and run them in this process, in virtual time.

Importing this package makes `airflow.*` importable.
"""

from tidewheel.compat import hook
from tidewheel.compat.dagbag import DagBag
from tidewheel.testing.results import FinishedRun
from tidewheel.testing.sandbox import Sandbox

__all__ = ["DagBag", "FinishedRun", "Sandbox"]

hook.install()

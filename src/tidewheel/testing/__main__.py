"""`python -m tidewheel.testing FILE` executes a DAG file as a script, for its `dag.test()` and for debuggers."""

import runpy
import sys
from pathlib import Path

from tidewheel.compat import folder

if len(sys.argv) < 2 or not Path(sys.argv[1]).is_file():
    print("Name a DAG file: python -m tidewheel.testing FILE", file=sys.stderr)
    sys.exit(2)
del sys.argv[0]
script = Path(sys.argv[0]).absolute()
folder.activate(folder.root_of(script))
runpy.run_path(str(script), run_name="__main__")

"""Puts the default Airflow providers inside the package as it is built.

They cannot be ordinary dependencies, because each requires apache-airflow, which Tidewheel stands in for.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import uv
from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithProviders(build_py):
    def run(self) -> None:
        super().run()
        target = Path("src" if self.editable_mode else self.build_lib, "tidewheel", "compat", "site-packages")
        shutil.rmtree(target, ignore_errors=True)
        options = ["--group", "providers", "--no-deps", "--link-mode", "copy", "--no-installer-metadata"]
        command = [uv.find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", target, *options]
        subprocess.run(command, check=True)
        (target / ".lock").unlink(missing_ok=True)


setup(cmdclass={"build_py": BuildWithProviders})

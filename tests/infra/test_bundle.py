import os
import struct
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest

from tidewheel.errors import BadInput
from tidewheel.infra import Options, bundle
from tidewheel.infra.emulator import Emulator
from tidewheel.limits import MB

HOST = bundle.Target.of(Options(platform="host"))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("task")
    with zipfile.ZipFile(bundle.build(HOST)) as archive:
        for entry in archive.infolist():
            os.chmod(archive.extract(entry, root), entry.external_attr >> 16)
    return root


def run_alone(root, code):
    """With nothing on the path but the standard library and the bundle."""
    environment = Emulator("http://127.0.0.1:9").variables | {"PYTHONPATH": str(root), "TMPDIR": str(root.parent)}
    command = [os.path.realpath(sys.executable), "-S", "-B", "-c", code]
    return subprocess.run(command, cwd=root, env=environment, text=True, stdout=subprocess.PIPE, check=True).stdout


def test_every_module_imports_with_only_the_bundle(unpacked):
    code = """if True:
        import importlib, pkgutil, tidewheel
        for module in pkgutil.walk_packages(tidewheel.__path__, "tidewheel."):
            if not module.name.endswith("__main__"):
                print(importlib.import_module(module.name).__name__)
    """
    imported = run_alone(unpacked, code).split()
    assert {f"tidewheel.functions.{name}" for name in ("scheduler", "router", "worker")} <= {*imported}


def test_uv_runs_from_the_bundle(unpacked):
    version = subprocess.check_output([unpacked / "bin/uv", "--version"], text=True)
    assert version.split()[1] == metadata.version("uv")


def test_it_holds_the_installed_versions_with_bytecode_and_nothing_for_deploying(unpacked):
    shipped = {found.name: found.version for found in metadata.distributions(path=[str(unpacked)])}
    assert shipped == {name: metadata.version(name) for name in shipped}
    assert not {"aws-cdk-lib", "typer", "rich"} & shipped.keys()
    assert len([*unpacked.rglob("*.pyc")]) == len([*unpacked.rglob("*.py")])


@pytest.mark.filterwarnings("ignore:Python .* is not to be had")
def test_the_default_is_built_for_arm_whatever_this_machine_is():
    with zipfile.ZipFile(bundle.build(bundle.Target.of(Options()))) as archive:
        binaries = [name for name in archive.namelist() if name.endswith(".so") or name == "bin/uv"]
        machines = {struct.unpack_from("<H", archive.open(name).read(20), 18)[0] for name in binaries}
    assert machines == {183}  # ELF's number for AArch64.
    assert "bin/uv" in binaries and any("cpython-313" in name for name in binaries)


def test_a_bundle_past_the_limit_is_refused_with_its_largest_parts():
    with pytest.raises(BadInput, match=r"Lambda takes 10\. The largest: .*botocore"):
        bundle.build(HOST, limit=10 * MB)

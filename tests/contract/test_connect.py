import json
import os
import subprocess
import sys

import pytest

from tidewheel.errors import BadInput, NotFound
from tidewheel.infra.emulator import Emulator
from tidewheel.state.deployment import connect


def test_a_missing_stack_is_named_with_its_region(ministack):
    with pytest.raises(NotFound, match="no stack named 'Absent' in us-east-1"):
        connect("Absent", ministack)


def test_another_kind_of_stack_is_refused(ministack):
    template = {"Resources": {"Topic": {"Type": "AWS::SNS::Topic"}}}
    ministack["cloudformation"].create_stack(StackName="Other", TemplateBody=json.dumps(template))
    with pytest.raises(BadInput, match="lacks Tidewheel's outputs"):
        connect("Other", ministack)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"AWS_REGION": None, "AWS_DEFAULT_REGION": None}, "No AWS region is set"),
        ({"AWS_DEFAULT_REGION": None, "AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "No AWS credentials"),
        ({"AWS_PROFILE": "absent"}, r"profile \(absent\) could not be found"),
    ],
)
def test_missing_settings_are_named(variables, message, monkeypatch):
    environment = Emulator("http://127.0.0.1:9").environment() | variables
    for name in {*os.environ, *environment}:
        monkeypatch.delenv(name, raising=False)
        if environment.get(name) is not None:
            monkeypatch.setenv(name, environment[name])
    with pytest.raises(BadInput, match=message):
        connect("Tidewheel")


def test_making_the_adapters_imports_no_aws_library():
    code = "import sys, tidewheel.state.deployment as d; d.current(); print({'botocore', 'pynamodb'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

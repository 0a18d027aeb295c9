"""What a container runs first: takes on the worker function's code and variables, and becomes `container`.

The task definition holds this file's text, so it may import only what the image has: Python and boto3.
"""

import io
import os
import sys
import tempfile
import zipfile
from urllib.request import urlopen

import boto3

if __name__ == "__main__":
    function = boto3.client("lambda").get_function(FunctionName=os.environ["AWS_LAMBDA_FUNCTION_NAME"])
    os.environ.update(function["Configuration"]["Environment"]["Variables"])
    os.chdir(tempfile.mkdtemp(prefix="code-"))
    with zipfile.ZipFile(io.BytesIO(urlopen(function["Code"]["Location"], timeout=60).read())) as archive:
        for entry in archive.infolist():
            os.chmod(archive.extract(entry), entry.external_attr >> 16 & 0o777)  # uv must stay executable.
    # A new process, so that the zip's boto3 is used and not the image's.
    os.execv(sys.executable, [sys.executable, "-m", "tidewheel.functions.container", *sys.argv[1:]])

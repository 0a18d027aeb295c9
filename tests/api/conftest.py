import json
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest


@pytest.fixture
def call(served):
    """A plain request with the token. A header that is given as None is left out."""

    def send(method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {served.token}"} | headers
        connection = HTTPConnection(served.url.removeprefix("http://"))
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method, path, data, {name: value for name, value in headers.items() if value is not None})
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=json.loads(text) if is_json else text
        )

    return send

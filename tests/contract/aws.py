"""Fresh resources on an emulator, and a server that misbehaves as the emulators never do."""

import itertools
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tidewheel.infra.emulator import Emulator
from tidewheel.state.store import DynamoStore

_numbers = itertools.count()


def new_name():
    return f"test-{next(_numbers)}"


def new_store(clients, name=None):
    store = DynamoStore(clients, name or new_name())
    store.model.create_table(wait=True)
    return store


def new_bucket(clients, versioned=False):
    name = new_name()
    clients["s3"].create_bucket(Bucket=name)
    if versioned:
        clients["s3"].put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
    return name


def new_queue(clients):
    return clients["sqs"].create_queue(QueueName=new_name())["QueueUrl"]


def new_topic(clients):
    """A topic, and a queue that gets what is published there."""
    topic, url = clients["sns"].create_topic(Name=new_name())["TopicArn"], new_queue(clients)
    clients["sns"].subscribe(TopicArn=topic, Protocol="sqs", Endpoint=queue_arn(clients, url))
    return topic, url


def queue_arn(clients, url):
    return clients["sqs"].get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]


def receive(clients, url, wait=0):
    """Every message that is visible, after waiting for the first."""
    messages = []
    while (
        batch := clients["sqs"]
        .receive_message(QueueUrl=url, MaxNumberOfMessages=10, WaitTimeSeconds=wait)
        .get("Messages")
    ):
        messages, wait = messages + batch, 0
    return messages


@contextmanager
def scripted(*replies):
    """Clients for a server that gives each (status, JSON) in turn, then the last for ever; and the requests it got.

    A status of None drops the connection instead.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, reply = replies[min(len(requests), len(replies) - 1)]
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if status:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Emulator(f"http://127.0.0.1:{server.server_port}").clients(), requests
        finally:
            server.shutdown()

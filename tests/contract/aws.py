"""Fresh resources on an emulator, and a server that misbehaves as the emulators never do."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from tidewheel.infra.emulator import Emulator
from tidewheel.state.store import DynamoStore


def new_name():
    return f"test-{os.urandom(6).hex()}"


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
    return clients["sns"].create_topic(Name=new_name())["TopicArn"]


def subscribe(clients, topic):
    """The URL of a new queue that gets what is published to the topic."""
    url = new_queue(clients)
    arn = queue_arn(clients, url)
    grant = {"Effect": "Allow", "Principal": {"Service": "sns.amazonaws.com"}, "Action": "sqs:SendMessage"}
    policy = {"Version": "2012-10-17", "Statement": [grant | {"Resource": arn}]}
    clients["sqs"].set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps(policy)})
    clients["sns"].subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn)
    return url


def queue_arn(clients, url):
    return clients["sqs"].get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]


def receive(clients, url, wait=0):
    """Every message that is visible, after waiting for the first."""
    messages = []
    while (
        batch := clients["sqs"]
        .receive_message(QueueUrl=url, MaxNumberOfMessages=10, MessageAttributeNames=["All"], WaitTimeSeconds=wait)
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

"""The queue port on SQS, with alerts going to people through SNS."""

import random
import re
import time
from collections.abc import Mapping, Sequence

import msgspec

from tidewheel.engine.messages import Alert
from tidewheel.engine.ports import MAX_DELAY, Channel, Envelope
from tidewheel.errors import Unavailable
from tidewheel.state.clients import Clients, Refused

_BATCH = 10
_ATTEMPTS = 3
_SUBJECT_LENGTH = 99
_TEXT_BYTES = 250_000
_COMMAND = re.compile(r"^    tidewheel .*", re.MULTILINE)


class SqsQueue:
    def __init__(self, clients: Clients, urls: Mapping[Channel, str], topic: str, stack: str) -> None:
        self._clients = clients
        self._urls = urls
        self._topic = topic
        self._stack = stack

    def send(self, envelopes: Sequence[Envelope]) -> None:
        for channel, url in self._urls.items():
            ours = [envelope for envelope in envelopes if envelope.channel == channel]
            for start in range(0, len(ours), _BATCH):
                self._send_batch(url, ours[start : start + _BATCH])
        for envelope in envelopes:
            if envelope.channel == Channel.ALERTS:
                self._publish(msgspec.json.decode(envelope.body, type=Alert))

    def _send_batch(self, url: str, envelopes: Sequence[Envelope]) -> None:
        if any(envelope.delay > MAX_DELAY for envelope in envelopes):  # Emulators let this pass.
            raise ValueError(f"SQS cannot delay a message by more than {MAX_DELAY} ms.")
        entries = [
            {"Id": str(number), "MessageBody": envelope.body, "DelaySeconds": -(-envelope.delay // 1000)}
            for number, envelope in enumerate(envelopes)
        ]
        for attempt in range(_ATTEMPTS):
            if attempt:
                time.sleep(random.uniform(0, 0.05 * 2**attempt))
            # The call succeeds even when some of its entries fail.
            reply = self._clients.call("sqs", "send_message_batch", QueueUrl=url, Entries=entries)
            failures = {failure["Id"]: failure for failure in reply.get("Failed", ())}
            if not failures:
                return
            for failure in failures.values():
                if failure["SenderFault"] and "Throttl" not in failure["Code"]:
                    raise Refused(f"{url} refused a message: {failure.get('Message', failure['Code'])}")
            entries = [entry for entry in entries if entry["Id"] in failures]
        raise Unavailable(f"{url} did not take {len(entries)} of {len(envelopes)} messages in {_ATTEMPTS} attempts.")

    def _publish(self, alert: Alert) -> None:
        # SNS wants a subject of one short line. The text repeats it whole, since only e-mail shows a subject at all.
        subject = "".join(letter if letter.isprintable() else " " for letter in f"{self._stack}: {alert.subject}")
        text = _COMMAND.sub(rf"\g<0> --stack {self._stack}", f"{alert.subject}\n\n{alert.text}")
        self._clients.call(
            "sns",
            "publish",
            TopicArn=self._topic,
            Subject=subject[:_SUBJECT_LENGTH],
            Message=text.encode()[:_TEXT_BYTES].decode(errors="ignore"),
            MessageAttributes={"kind": {"DataType": "String", "StringValue": alert.kind}},
        )

import json

from tests.functions.samples import sample
from tests.simulator.dags import dag

from tidewheel.engine import publishing
from tidewheel.model.graph import ParsedFile
from tidewheel.model.jobs import Code, Parsed
from tidewheel.service.core import Service
from tidewheel.state.deployment import current


def test_a_change_is_recorded_under_the_identity_that_iam_found(lambdas, table):
    service, event = Service(current().ports), sample("api")
    publishing.install(service.world, Parsed(Code("bundle"), (ParsedFile("orders.py", (dag("orders"),)),)))
    reply = lambdas.invoke("api", event)
    assert (reply["statusCode"], json.loads(reply["body"])["is_paused"]) == (200, True)
    (change,) = service.audit.of("orders")
    assert (change.action, change.by) == ("pause", event["requestContext"]["authorizer"]["iam"]["userArn"])

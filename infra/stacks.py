"""Creates and deletes stacks in whichever account the usual AWS variables select."""

from collections.abc import Callable, Mapping

from tidewheel.errors import BadInput
from tidewheel.infra import cdk
from tidewheel.infra.tools import ToolFailed
from tidewheel.state.clients import Clients, Refused

_BOOTSTRAPPED = "/cdk-bootstrap/hnb659fds/version"


def deploy(stack: str, context: Mapping[str, str], confirm: Callable[[str], object] | None) -> dict[str, str]:
    """Deploy, after preparing the region for the CDK if nobody has. Returns the stack's outputs.

    `confirm` puts a question to the user, and raises if they decline. Without it nothing is asked.
    """
    cdk.require()
    clients, tool = Clients(), cdk.Cdk(attended=True)
    try:
        account = clients.call("sts", "get_caller_identity")["Account"]
    except Refused as refusal:
        raise BadInput(f"Cannot deploy. {refusal}") from refusal
    try:
        clients.call("ssm", "get_parameter", Name=_BOOTSTRAPPED)
    except Refused as refusal:
        # Bootstrapping again would reset what an administrator chose, so any other doubt is left to the CDK.
        if refusal.code == "ParameterNotFound":
            region = clients["ssm"].meta.region_name
            if confirm:
                confirm(f"Bootstrap the CDK in {region} of account {account}? That creates its roles and its bucket.")
            tool.bootstrap(account, region)
        elif not refusal.code:
            raise BadInput(f"Cannot deploy. {refusal}") from refusal
    return tool.deploy(stack, context, ask=confirm is not None)


def destroy(stack: str, clients: Clients) -> None:
    """What `cdk destroy` does, without needing Node or building the app first."""
    from botocore.exceptions import WaiterError

    clients.call("cloudformation", "delete_stack", StackName=stack)
    waiter = clients["cloudformation"].get_waiter("stack_delete_complete")
    try:
        waiter.wait(StackName=stack, WaiterConfig={"Delay": 3, "MaxAttempts": 1200})
    except WaiterError as error:
        raise ToolFailed(f"{stack} was not deleted; its events in CloudFormation say why. {error}") from error

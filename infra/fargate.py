"""Where tasks that are too long for Lambda run: the worker's code, role, variables and mount, in a container."""

from pathlib import Path

import msgspec
from aws_cdk import Fn, RemovalPolicy, Stack
from aws_cdk import aws_ecs as ecs
from aws_cdk import aws_iam as iam
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_logs as logs
from constructs import Construct

from tidewheel import functions
from tidewheel.infra.bundle import Target
from tidewheel.infra.findings import accept, accept_wildcards
from tidewheel.infra.options import FARGATE_DISK_GB, Options
from tidewheel.infra.rights import Statements, allow
from tidewheel.model.graph import Container
from tidewheel.state import fargate

_IMAGE = "public.ecr.aws/lambda/python"
"""AWS's image of Lambda's runtime, so requirements that were installed on Lambda work here."""
_Task = ecs.CfnTaskDefinition


class Fargate(Construct):
    """Made of plain resources, because the CDK's own want whole VPC and EFS constructs rather than ids."""

    def __init__(self, scope: Construct, worker: lambda_.Function, options: Options, target: Target) -> None:
        super().__init__(scope, "Fargate")
        stack, role = Stack.of(self), worker.role
        assert isinstance(role, iam.Role) and role.assume_role_policy

        self.cluster = ecs.CfnCluster(self, "Cluster")
        accept(self.cluster, "ECS4", "Container Insights is billed by the metric, and tasks' logs are with their runs.")
        ecs_tasks = iam.ServicePrincipal(
            "ecs-tasks.amazonaws.com", conditions={"StringEquals": {"aws:SourceAccount": stack.account}}
        )
        # One role for both, so that whatever is granted to the worker, here or in a bucket's policy, holds in both.
        ecs_tasks.add_to_assume_role_policy(role.assume_role_policy)
        agent = iam.Role(self, "AgentRole", assumed_by=ecs_tasks)
        log = logs.LogGroup(self, "Log", retention=logs.RetentionDays.ONE_MONTH, removal_policy=RemovalPolicy.DESTROY)
        log.grant_write(agent)

        volumes = _volumes(options)
        boot = Path(functions.__file__).with_name("boot.py").read_text()
        variables = {
            "AWS_REGION": stack.region,
            "AWS_DEFAULT_REGION": stack.region,
            "TZ": "UTC",  # The image's own value names a file, which tzlocal and Babel cannot read.
            # Also makes AWS's SDKs send the trace header that carries the depth of a chain of runs.
            "AWS_LAMBDA_FUNCTION_NAME": worker.function_name,
        }
        container = _Task.ContainerDefinitionProperty(
            name=fargate.CONTAINER,
            image=f"{_IMAGE}:{target.python}",
            entry_point=["python3", "-c", boot],
            environment=[_Task.KeyValuePairProperty(name=name, value=value) for name, value in variables.items()],
            mount_points=[_Task.MountPointProperty(source_volume="efs", container_path=options.efs_path)]
            if volumes
            else None,
            linux_parameters=_Task.LinuxParametersProperty(init_process_enabled=True),
            log_configuration=_Task.LogConfigurationProperty(
                log_driver="awslogs",
                options={
                    "awslogs-group": log.log_group_name,
                    "awslogs-region": stack.region,
                    "awslogs-stream-prefix": "tidewheel",
                },
            ),
        )
        family, disk = f"{stack.stack_name}-tasks", options.fargate_storage_gb
        self.definition = _Task(
            self,
            "Task",
            family=family,
            requires_compatibilities=["FARGATE"],
            network_mode="awsvpc",
            cpu=str(Container().cpu),
            memory=str(Container().memory_mb),
            ephemeral_storage=_Task.EphemeralStorageProperty(size_in_gib=disk) if disk > FARGATE_DISK_GB else None,
            runtime_platform=_Task.RuntimePlatformProperty(
                cpu_architecture=target.architecture.upper(), operating_system_family="LINUX"
            ),
            task_role_arn=role.role_arn,
            execution_role_arn=agent.role_arn,
            container_definitions=[container],
            volumes=volumes,
        )
        accept(self.definition, "ECS2", "The variables name the region and the worker, and hold no secret.")

        placement = fargate.Placement(
            self.cluster.ref,
            family,
            options.fargate_subnet_ids or options.subnet_ids,
            options.fargate_security_group_ids or options.security_group_ids,
            options.fargate_public_ip,
        )
        worker.add_environment(fargate.VARIABLE, msgspec.json.encode(placement).decode())
        statements = [*self._launching(family, role, agent), allow("lambda", "GetFunction", worker.function_arn)]
        # The function waits for its role's default policy, which therefore cannot name it.
        policy = iam.Policy(self, "Policy", roles=[role], statements=statements)
        for statement in statements:
            accept_wildcards(policy, statement)

    def _launching(self, family: str, *roles: iam.Role) -> Statements:
        definition = Stack.of(self).format_arn(service="ecs", resource="task-definition", resource_name=family)
        run = allow("ecs", "RunTask", definition, f"{definition}:*")
        run.add_condition("ArnEquals", {"ecs:cluster": self.cluster.attr_arn})
        hand_on = allow("iam", "PassRole", *(role.role_arn for role in roles))
        hand_on.add_condition("StringEquals", {"iam:PassedToService": "ecs-tasks.amazonaws.com"})
        return [run, hand_on]


def _volumes(options: Options) -> list[ecs.CfnTaskDefinition.VolumeProperty] | None:
    if not (options.efs_access_point_arn and options.efs_file_system_id):
        return None
    access_point = Fn.select(1, Fn.split("/", options.efs_access_point_arn))
    efs = _Task.EFSVolumeConfigurationProperty(
        filesystem_id=options.efs_file_system_id,
        transit_encryption="ENABLED",
        authorization_config=_Task.AuthorizationConfigProperty(access_point_id=access_point, iam="ENABLED"),
    )
    return [_Task.VolumeProperty(name="efs", efs_volume_configuration=efs)]

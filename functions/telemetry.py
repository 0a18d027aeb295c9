"""The functions' own logs and metrics. Tasks' logs are kept with their runs instead."""

from aws_lambda_powertools import Logger, single_metric
from aws_lambda_powertools.metrics import MetricUnit

# Lambda takes a line for INFO, whatever level it names, unless its time is in this format.
logger = Logger(location=None, use_rfc3339=True)


def count(name: str, value: int) -> None:
    """A metric is billed for the hours in which it has data, and for each value of a dimension.

    So zero is not sent, and the only dimension is `service`, which the stack sets to its own name.
    """
    if value:
        with single_metric(name, MetricUnit.Count, value, namespace="Tidewheel"):
            pass

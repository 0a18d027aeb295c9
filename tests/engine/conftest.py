import pytest
from tests.simulator.auditor import Auditor
from tests.simulator.cluster import Cluster


@pytest.fixture
def cluster():
    """The default stack, with nothing going wrong, and every write to a run audited."""
    cluster = Cluster()
    cluster.auditor = Auditor(cluster, {})
    return cluster

from tests.waiting import bench  # noqa: F401

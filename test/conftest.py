import os

from displace_ros.cpu import use_one_thread

use_one_thread()
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"

from pathlib import Path  # noqa: E402
from tempfile import TemporaryDirectory  # noqa: E402

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        described = TemporaryDirectory()
        config.add_cleanup(described.cleanup)
        os.environ["DISPLACE_DESCRIBED"] = described.name


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("DISPLACE_DATA"):
        pytest.skip("DISPLACE_DATA names no folder of real recordings")
    return Path(os.environ["DISPLACE_DATA"])

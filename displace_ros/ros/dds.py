"""Fast DDS settings for a process that publishes pictures."""

import os
from importlib.metadata import version
from pathlib import Path

_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


def make_room_for_pictures() -> None:
    """Call before the first node is made. A profile of the user's own is kept."""
    if not any(name in os.environ for name in _PROFILE_VARIABLES):
        renamed = int(version("rclpy").partition(".")[0]) >= 9  # Kilted.
        os.environ[_PROFILE_VARIABLES[0 if renamed else 1]] = str(Path(__file__).with_name("fastdds_images.xml"))

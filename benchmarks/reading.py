"""Reading speed and peak memory of each kind of recording, at one and ten times the length.

    python benchmarks/reading.py [PICTURES]

Each is read in a process of its own, and every picture is paired and decoded. Nothing is recognized.
"""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from common import afresh, hardware, heading, row

# isort: split
import cv2
import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DAY, block, route
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.recordings import open_recording
from displace_ros.params import RecognizerParams

TYPES = get_typestore(Stores.LATEST)
RATE_HZ, TF_PER_PICTURE = 30, 4


def make(kind: str, *fields: object) -> object:
    return TYPES.types[kind.replace("/", "/msg/")](*fields)


def messages(picture: np.ndarray, count: int) -> Iterator[tuple[int, str, object]]:
    """Raw pictures at 30 Hz, and odometry on /tf at 120 Hz."""
    for index in range(count * TF_PER_PICTURE):
        now_ns = 10**9 + index * 10**9 // (RATE_HZ * TF_PER_PICTURE)
        stamp = make("builtin_interfaces/Time", *divmod(now_ns, 10**9))
        at, turn = make("geometry_msgs/Vector3", index / 100, 0, 0), make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        header, pose = make("std_msgs/Header", stamp, "odom"), make("geometry_msgs/Transform", at, turn)
        yield (
            now_ns,
            "/tf",
            make("tf2_msgs/TFMessage", [make("geometry_msgs/TransformStamped", header, "camera", pose)]),
        )
        if index % TF_PER_PICTURE == 0:
            header, (height, width, _) = make("std_msgs/Header", stamp, "camera"), picture.shape
            yield (
                now_ns,
                "/image",
                make("sensor_msgs/Image", header, height, width, "bgr8", 0, 3 * width, picture.ravel()),
            )


def write_bag(folder: Path, picture: np.ndarray, count: int, storage: str, zstd: str = "", crash: bool = False) -> Path:
    path = folder / ("run.bag" if storage == "ROS1" else "run")
    if storage == "ROS1":
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if zstd:
        writer.set_compression(rosbag2.CompressionMode[zstd], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for now_ns, topic, message in messages(picture, count):
            kind = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
            data = TYPES.serialize_cdr(message, kind)
            writer.write(connections[topic], now_ns, TYPES.cdr_to_ros1(data, kind) if storage == "ROS1" else data)
    if crash:
        with (path / "run.mcap").open("r+b") as file:
            file.truncate(file.seek(-picture.size // 2, 2))
    return path


def write_video(folder: Path, picture: np.ndarray, count: int) -> Path:
    writer = cv2.VideoWriter(str(folder / "run.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), RATE_HZ, picture.shape[1::-1])
    for index in range(count):
        writer.write(np.roll(picture, 2 * index, axis=1))
    writer.release()
    return folder / "run.mp4"


FORMS: dict[str, Callable[[Path, np.ndarray, int], Path]] = {
    "MCAP": partial(write_bag, storage="MCAP"),
    "MCAP, cut short": partial(write_bag, storage="MCAP", crash=True),
    "MCAP, zstd by file": partial(write_bag, storage="MCAP", zstd="FILE"),
    "db3": partial(write_bag, storage="SQLITE3"),
    "db3, zstd by message": partial(write_bag, storage="SQLITE3", zstd="MESSAGE"),
    "ROS 1": partial(write_bag, storage="ROS1"),
    "MPEG-4 video": write_video,
}


def read(path: Path) -> tuple[float, float]:
    """Return pictures a second, opening included, and the process's peak memory in MB."""
    logging.disable()
    start = time.perf_counter()
    count = sum(1 for item in open_recording(path, RecognizerParams()) if isinstance(item, Frame) and item.load())
    rate = count / (time.perf_counter() - start)
    # getrusage's peak would be the parent's, which a child inherits.
    return rate, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def main(count: int) -> None:
    walls, waypoints = block()
    picture = cv2.resize(next(iter(drive(walls, route(waypoints, 1.0), DAY))).image, (640, 480))
    print(f"{hardware()}; 640x480 colour pictures")
    heading("Recording", *(f"{unit}, {n} pictures" for unit in ("Pictures/s", "Peak MB") for n in (count, 10 * count)))
    for name, write in FORMS.items():
        results = []
        for length in (count, 10 * count):
            with TemporaryDirectory() as folder:
                results.append(afresh(read, write(Path(folder), picture, length)))
        row([name, *(round(rate) for rate, _ in results), *(peak_mb for _, peak_mb in results)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 150)

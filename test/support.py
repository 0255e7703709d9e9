"""Scenes and drivers that the tests share."""

import csv
import hashlib
import os
import pickle
import subprocess
import sys
import uuid
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from displace_ros.camera import Camera
from displace_ros.describe.describer import Describer
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DAY, block, route
from displace_ros.geometry import angle_deg, distance_m, inverse, to_xyz_quaternion
from displace_ros.keyframe import Keyframe
from displace_ros.outputs import tum_line
from displace_ros.params import RecognizerParams, VerifierParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.verifier import GeometricVerifier

SMALL = Camera(320, 240, 230.0, 230.0, 159.5, 119.5)
WALLS, WAYPOINTS = block()
TYPES = get_typestore(Stores.LATEST)


class _Remembering(Describer):
    """The real describer, which many tests show the same pictures. The workers of one run share its answers."""

    def describe(self, image):
        path = Path(os.environ["DISPLACE_DESCRIBED"], f"{hashlib.sha1(image.tobytes()).hexdigest()}{image.shape}")
        if not path.exists():
            draft = path.with_name(uuid.uuid4().hex)
            draft.write_bytes(pickle.dumps(super().describe(image)))
            draft.replace(path)
        return pickle.loads(path.read_bytes())


@cache
def describer():
    return _Remembering.load()


@cache
def lap(step_m=1.0, left_m=0.0, light=DAY, start_s=0.0, roll_deg=0.0, camera=SMALL):
    """Once round the block, 44 m, with intrinsics, depth and odometry."""
    return tuple(drive(WALLS, route(WAYPOINTS, step_m, left_m, roll_deg), light, start_s, camera=camera))


def bare(keyframes):
    """Pictures alone."""
    return [Keyframe(keyframe.image, keyframe.stamp_ns) for keyframe in keyframes]


def without(keyframes, *fields):
    return [replace(keyframe, **dict.fromkeys(fields)) for keyframe in keyframes]


def recognizer(**params):
    return PlaceRecognizer(RecognizerParams(**params), describer())


def feed(places, keyframes, verifier=None):
    verifier, verdicts = verifier or GeometricVerifier(), []
    for keyframe in keyframes:
        verdicts.append(verifier.verify(places.add(keyframe)))
        places.feed_back(verdicts[-1].query.id, Loop.of(verdicts[-1]))
    return verdicts


def run(*sessions, **params):
    """Return the verdicts on every session's keyframes, in one list."""
    own = {name: value for name, value in params.items() if name in RecognizerParams.model_fields}
    verifier = GeometricVerifier(
        VerifierParams(**{n: v for n, v in params.items() if n in VerifierParams.model_fields})
    )
    with closing(recognizer(**own)) as places:
        verdicts = []
        for keyframes in sessions:
            places.new_session()
            verdicts += feed(places, keyframes, verifier)
        return verdicts


def truth(keyframes, query, match):
    return inverse(keyframes[match].odom_T_camera) @ keyframes[query].odom_T_camera


def recall(verdicts, keyframes, start, end=None):
    """The share of verdicts[start:end] with a loop within 2.5 m. Fails on any loop to a place not in view."""
    near = np.zeros(len(verdicts), bool)
    for index, verdict in enumerate(verdicts):
        if verdict.loop:
            apart = truth(keyframes, verdict.query.id, verdict.loop.match.id)
            assert distance_m(apart) < 7 and apart[2, 2] > 0.3, f"false loop {verdict.query.id}-{verdict.loop.match.id}"
            near[index] = distance_m(apart) < 2.5
    return near[start:end].mean()


def loops(verdicts):
    return [(verdict.query.id, verdict.loop.match.id) for verdict in verdicts if verdict.loop]


class Error(NamedTuple):
    metres: float
    degrees: float

    def __lt__(self, limits):
        """Both must be under their limits."""
        return self.metres < limits[0] and self.degrees < limits[1]


def error(a_T_b, other):
    difference = inverse(a_T_b) @ other
    return Error(distance_m(difference), angle_deg(difference))


def displace(*arguments, env=None):
    command = [sys.executable, "-m", "displace_ros", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, env=env)


def succeed(*arguments):
    done = displace(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*arguments, env=None):
    """Run a command that must fail with one message, and return that."""
    done = displace(*arguments, env=env)
    assert done.returncode != 0 and "Traceback" not in done.stderr, done.stderr
    (message,) = (line for line in done.stderr.splitlines() if line.startswith("error:"))
    return message


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_tum(folder, keyframes):
    """A TUM RGB-D folder, with camera.yaml and poses.txt in it."""
    for kind in ("rgb", "depth"):
        (folder / kind).mkdir(parents=True)
        lines = [f"{keyframe.stamp_ns / 1e9:.6f} {kind}/{index}.png\n" for index, keyframe in enumerate(keyframes)]
        (folder / f"{kind}.txt").write_text("# timestamp filename\n" + "".join(lines))
    for index, keyframe in enumerate(keyframes):
        cv2.imwrite(str(folder / f"rgb/{index}.png"), keyframe.image)
        depth = np.where(keyframe.depth_m < 13, keyframe.depth_m * 5000, 0).astype(np.uint16)
        cv2.imwrite(str(folder / f"depth/{index}.png"), depth)
    (folder / "poses.txt").write_text("".join(tum_line(one.stamp_ns, one.odom_T_camera) for one in keyframes))
    camera = keyframes[0].camera
    (folder / "camera.yaml").write_text(
        f"image_width: {camera.width}\nimage_height: {camera.height}\ndistortion_model: plumb_bob\n"
        f"camera_matrix: {{rows: 3, cols: 3, data: {camera.matrix.ravel().tolist()}}}\n"
        "distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}\n"
    )
    return folder


def make(kind, *fields, **named):
    """A message as a bag holds it."""
    return TYPES.types[kind.replace("/", "/msg/")](*fields, **named)


def header(stamp_ns, frame="camera"):
    return make("std_msgs/Header", make("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def image(pixels, encoding, stamp_ns=0, frame="camera", padding=0, big_endian=False):
    rows = np.ascontiguousarray(pixels.byteswap() if big_endian else pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    shape = len(pixels), pixels.shape[1]
    return make(
        "sensor_msgs/Image", header(stamp_ns, frame), *shape, encoding, int(big_endian), rows.shape[1], rows.ravel()
    )


def camera_info(camera, stamp_ns=0, frame="camera", baseline_m=0.0):
    p = np.column_stack([camera.matrix, [-camera.fx * baseline_m, 0, 0]]).ravel()
    matrices = np.array(camera.distortion, float), camera.matrix.ravel(), np.eye(3).ravel(), p
    roi = make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
    return make(
        "sensor_msgs/CameraInfo",
        header(stamp_ns, frame),
        camera.height,
        camera.width,
        camera.model,
        *matrices,
        0,
        0,
        roi,
    )


def odometry(pose, stamp_ns, child="camera"):
    values, still = to_xyz_quaternion(pose), make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)
    at = make(
        "geometry_msgs/Pose", make("geometry_msgs/Point", *values[:3]), make("geometry_msgs/Quaternion", *values[3:])
    )
    twist = make("geometry_msgs/TwistWithCovariance", make("geometry_msgs/Twist", still, still), np.zeros(36))
    return make(
        "nav_msgs/Odometry",
        header(stamp_ns, "odom"),
        child,
        make("geometry_msgs/PoseWithCovariance", at, np.zeros(36)),
        twist,
    )


def tf_static(parent, child, parent_T_child):
    values = to_xyz_quaternion(parent_T_child)
    link = make(
        "geometry_msgs/Transform",
        make("geometry_msgs/Vector3", *values[:3]),
        make("geometry_msgs/Quaternion", *values[3:]),
    )
    return make("tf2_msgs/TFMessage", [make("geometry_msgs/TransformStamped", header(0, parent), child, link)])


def write_bag(path, messages, **options):
    """From (topic, message) pairs, in their order."""
    with Writer(path, version=8, **options) as writer:
        connections = {}
        for index, (topic, message) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message.__msgtype__, typestore=TYPES)
            writer.write(connections[topic], index + 1, TYPES.serialize_cdr(message, message.__msgtype__))
    return path


def driver_messages(keyframes):
    """What a depth camera and its odometry publish."""
    for one in keyframes:
        yield "/cam/camera_info", camera_info(one.camera, one.stamp_ns)
        yield "/odom", odometry(one.odom_T_camera, one.stamp_ns)
        yield "/cam/depth/image", image(one.depth_m, "32FC1", one.stamp_ns)
        yield "/cam/image_raw", image(one.image, "bgr8", one.stamp_ns)

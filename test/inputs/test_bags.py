"""Topics are chosen, paired and assembled into keyframes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag2 import StoragePlugin

from displace_ros.camera import Camera
from displace_ros.errors import InputError
from displace_ros.evaluation.scene import FORWARD_T_OPTICAL, render
from displace_ros.geometry import inverse, rigid, transform
from displace_ros.inputs.messages import stamp_ns
from displace_ros.inputs.pairing import Pairer, Topic
from displace_ros.inputs.recordings import open_recording
from displace_ros.params import RecognizerParams
from support import SMALL, WALLS, camera_info, driver_messages, header, image, lap, make, odometry, tf_static, write_bag

DOT = np.zeros((2, 2), np.uint8)
EAST = rigid(np.eye(3), [0.1, 0, 0])
MS = 10**6


def keyframes(path, pairs, **params):
    return [frame.load() for frame in open_recording(write_bag(path / "bag", pairs), RecognizerParams(**params))]


def at(x):
    return rigid(np.eye(3), [x, 0, 0])


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_depth_camera_with_odometry_is_read_unaided(tmp_path, storage):
    bag = write_bag(tmp_path / "bag", driver_messages(lap()[:3]), storage_plugin=storage)
    for frame, sent in zip(open_recording(bag, RecognizerParams()), lap()[:3], strict=True):
        got = frame.load()
        assert (got.camera, got.stamp_ns, got.mounted) == (sent.camera, sent.stamp_ns, True)
        assert np.array_equal(got.image, sent.image) and np.array_equal(got.depth_m, sent.depth_m)
        np.testing.assert_allclose(got.odom_T_camera, sent.odom_T_camera, atol=1e-9)


def test_several_cameras_are_listed(tmp_path):
    with pytest.raises(InputError, match="--image-topic: /front/image, /rear/image"):
        keyframes(tmp_path, [(f"/{name}/image", image(DOT, "mono8")) for name in ("front", "rear")])


def test_a_depth_cameras_colour_topic_is_the_picture_even_with_no_metadata(tmp_path):
    pairs = [
        ("/depth_cam/depth/image", image(DOT.astype(np.uint16), "16UC1")),
        ("/depth_cam/rgb/image", image(DOT, "mono8")),
    ]
    (write_bag(tmp_path / "bag", pairs) / "metadata.yaml").unlink()
    topics = open_recording(tmp_path / "bag", RecognizerParams()).topics
    assert topics == {Topic.DEPTH: "/depth_cam/depth/image", Topic.IMAGE: "/depth_cam/rgb/image"}


def test_a_rectified_pair_is_stereo(tmp_path):
    picture = image(lap()[0].image, "bgr8")
    infos = [("/left/camera_info", camera_info(SMALL)), ("/right/camera_info", camera_info(SMALL, baseline_m=0.12))]
    (got,) = keyframes(tmp_path, [*infos, ("/left/image_rect", picture), ("/right/image_rect", picture)])
    assert got.stereo.baseline_m == pytest.approx(0.12)


def test_the_mounting_comes_from_tf_or_a_parameter_and_is_never_guessed(tmp_path, caplog):
    base_T_camera = EAST @ FORWARD_T_OPTICAL
    pairs = [("/odom", odometry(at(2), 0, "base_link")), ("/image", image(DOT, "mono8"))]
    (by_tf,) = keyframes(tmp_path / "a", [("/tf_static", tf_static("base_link", "camera", base_T_camera)), *pairs])
    (by_parameter,) = keyframes(tmp_path / "b", pairs, base_T_camera=[0.1, 0, 0, -0.5, 0.5, -0.5, 0.5])
    for got in (by_tf, by_parameter):
        np.testing.assert_allclose(got.odom_T_camera, at(2) @ base_T_camera, atol=1e-9)
    assert not keyframes(tmp_path / "c", pairs)[0].mounted and "set base_T_camera" in caplog.text


def test_depth_in_another_frame_is_registered_or_refused_by_name(tmp_path, caplog):
    sent, sensor = lap()[10], Camera(424, 240, 220.0, 220.0, 211.5, 119.5)
    pairs = [
        ("/color/camera_info", camera_info(SMALL)),
        ("/depth/camera_info", camera_info(sensor, frame="depth_optical")),
        (
            "/depth/image_rect_raw",
            image(render(WALLS, sent.odom_T_camera @ EAST, sensor)[1], "32FC1", frame="depth_optical"),
        ),
        ("/color/image_raw", image(sent.image, "bgr8")),
    ]
    assert keyframes(tmp_path / "a", pairs)[0].depth_m is None and "'depth_optical'" in caplog.text
    (got,) = keyframes(tmp_path / "b", [("/tf_static", tf_static("camera", "depth_optical", EAST)), *pairs])
    true = render(WALLS, sent.odom_T_camera, SMALL.resized(*got.depth_m.shape[::-1]))[1]
    assert np.median(abs(got.depth_m - true)[true > 0]) < 0.01


def test_landmarks_are_brought_into_the_cameras_frame(tmp_path):
    sent, points = lap()[5], np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)
    fields = [make("sensor_msgs/PointField", name, 4 * index, 7, 1) for index, name in enumerate("xyz")]
    cloud = make(
        "sensor_msgs/PointCloud2",
        header(sent.stamp_ns, "odom"),
        1,
        9,
        fields,
        False,
        12,
        108,
        points.view(np.uint8).ravel(),
        True,
    )
    (got,) = keyframes(tmp_path, [("/points", cloud), *driver_messages([sent])], landmarks_topic="/points")
    np.testing.assert_allclose(got.landmarks, transform(inverse(sent.odom_T_camera), points), atol=1e-6)


def test_a_calibration_of_another_shape_is_named_and_left_out(tmp_path, caplog):
    (got,) = keyframes(
        tmp_path, [("/camera_info", camera_info(replace(SMALL, width=424))), ("/image", image(lap()[0].image, "bgr8"))]
    )
    assert got.camera is None and "424x240" in caplog.text


@given(st.integers(-100, 100), st.integers(-100, 90), st.integers(-10, 10))
def test_pairing_does_not_depend_on_which_topic_is_late(depth_late_ms, odometry_late_ms, depth_off_ms):
    stamps = range(1000, 3000, 100)
    arrivals = [(ms, Topic.IMAGE, image(DOT, "mono8", ms * MS)) for ms in stamps]
    arrivals += [(ms + depth_late_ms - 1, Topic.DEPTH, image(DOT, "mono8", (ms + depth_off_ms) * MS)) for ms in stamps]
    arrivals += [(ms + odometry_late_ms, Topic.ODOM, odometry(at(ms / 1000), ms * MS)) for ms in range(903, 3100, 20)]
    pairer = Pairer()
    bundles = [
        bundle
        for _, topic, message in sorted(arrivals, key=lambda one: one[0])
        for bundle in pairer.push(topic, message)
    ]
    for ms, bundle in zip(stamps, bundles + pairer.flush(), strict=True):
        assert stamp_ns(bundle.messages[Topic.DEPTH]) == (ms + depth_off_ms) * MS
        assert bundle.odom_T_body[0, 3] == pytest.approx(ms / 1000) and bundle.epoch == 0


@pytest.mark.parametrize(
    ("seconds", "metres"),
    [([10, 10.1, 10.2, 10.3], [5, 5.1, 0, 0.1]), ([10, 10.1, 2, 2.1], [5, 5.1, 1, 1.1])],
    ids=["odometry resets", "the bag loops"],
)
def test_a_jump_starts_a_new_session(seconds, metres):
    pairer, bundles = Pairer(), []
    for second, x in zip(seconds, metres, strict=True):
        bundles += pairer.push(Topic.ODOM, odometry(at(x), round(second * 1e9)))
        bundles += pairer.push(Topic.IMAGE, image(DOT, "mono8", round(second * 1e9)))
    bundles += pairer.flush()
    assert [bundle.epoch > 0 for bundle in bundles] == [False, False, True, True] and bundles[2].epoch == bundles[
        3
    ].epoch
    assert [bundle.odom_T_body[0, 3] for bundle in bundles] == pytest.approx(metres)

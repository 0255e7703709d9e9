"""Topics are chosen, paired and assembled into keyframes."""

from dataclasses import replace

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin

from displace_ros.camera import Camera
from displace_ros.errors import FrameError, InputError
from displace_ros.evaluation.scene import FORWARD_T_OPTICAL, render
from displace_ros.geometry import inverse, rigid, transform
from displace_ros.inputs.bag_topics import choose_cameras
from displace_ros.inputs.bags import deserialize
from displace_ros.inputs.messages import decode_depth
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.recordings import open_recording
from displace_ros.inputs.storage.bag_files import BagFiles
from displace_ros.params import RecognizerParams
from displace_ros.view import to_grey
from streams import DOT, MOUNT, MS, driven, tf
from support import (
    SMALL,
    WALLS,
    camera_info,
    driver_messages,
    header,
    image,
    lap,
    make,
    odometry,
    read_rows,
    tf_static,
    write_bag,
)

EAST = rigid(np.eye(3), [0.1, 0, 0])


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
    topics = open_recording(tmp_path / "bag", RecognizerParams()).cameras[""]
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


@pytest.mark.parametrize(
    ("names", "wanted", "chosen"),
    [
        (["/cam/image_raw", "/cam/image_rect_color", "/cam/image_mono"], "", "/cam/image_rect_color"),
        (["/cam/image_raw", "/cam/image_raw/compressed"], "", "/cam/image_raw"),
        (["/a/image/compressed", "/b/image"], "a/image", "/a/image/compressed"),
    ],
)
def test_one_cameras_several_forms_are_one_choice(names, wanted, chosen):
    types = dict.fromkeys(names, "sensor_msgs/msg/Image")
    assert choose_cameras("bag", types, RecognizerParams(image_topic=wanted)) == {"": {Topic.IMAGE: chosen}}


def test_ground_truth_is_odometry_only_when_named(tmp_path):
    pairs = [("/ground_truth/odom", odometry(at(2), 0)), ("/image", image(DOT, "mono8"))]
    assert keyframes(tmp_path / "a", pairs)[0].odom_T_camera is None
    assert keyframes(tmp_path / "b", pairs, odom_topic="/ground_truth/odom")[0].odom_T_camera[0, 3] == 2


def test_a_survey_and_tf_odometry_come_from_a_bag(tmp_path):
    pairs = [("/tf_static", tf_static("base_link", "camera", MOUNT))]
    for ms in range(1000, 2000, 100):
        pairs += [("/image", image(DOT, "mono8", (ms - 50) * MS)), ("/tf", tf("odom", "base_link", driven(ms), ms))]
        pairs += [("/tf", tf("map", "odom", at(3), ms))]
    for got in keyframes(tmp_path, pairs, survey_frame="map")[1:]:
        odom_T_camera = driven(got.stamp_ns / MS) @ MOUNT
        np.testing.assert_allclose(
            [got.odom_T_camera, got.anchor_T_camera], [odom_T_camera, at(3) @ odom_T_camera], atol=1e-9
        )


def test_cameras_share_their_robots_odometry_and_robots_keep_their_own_tf(tmp_path):
    pairs = []
    for robot, x in (("one", 10), ("two", 20)):
        pairs += [(f"/{robot}/odom", odometry(at(x), 0, "base_link"))]
        for side, y in (("front", 1), ("rear", -1)):
            pairs += [(f"/{robot}/tf_static", tf_static("base_link", side, at(x / 10 * y)))]
            pairs += [(f"/{robot}/{side}/image", image(DOT, "mono8", frame=side))]
    found = keyframes(tmp_path, pairs, cameras=["one/front", "/one/rear", "two/rear"])
    assert {got.source: got.odom_T_camera[0, 3] for got in found} == {"one/front": 11, "one/rear": 9, "two/rear": 18}


def test_every_sample_bag_gives_its_expected_values(data):
    rows = read_rows(data / "bags/expected.csv")
    for row in rows:
        if row["value_kind"].startswith("median"):
            entries = BagFiles(data / "bags" / row["path"]).read([row["topic"]])
            found = [decode_depth(deserialize(entry)) for entry in entries]
            value = np.median(found[0][found[0] > 0])
        else:
            recording = open_recording(data / "bags" / row["path"], RecognizerParams(image_topic=row["topic"]))
            found = list(recording)
            assert len(recording) == len(found) == int(row["count"])
            if not row["value_kind"]:
                for frame in found:
                    with pytest.raises(FrameError, match=r"truncated|not a JPEG"):
                        frame.load()
                continue
            found = [frame.load().image for frame in found]
            value = to_grey(found[0]).mean()
        assert (len(found), *found[0].shape[:2]) == tuple(int(row[name]) for name in ("count", "height", "width")), row
        assert value == pytest.approx(float(row["mean_of_first_frame"]), rel=0.001), row
    assert rows

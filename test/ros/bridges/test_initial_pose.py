"""The bridge in its own process, against stand-ins that read `initialpose` as AMCL and slam_toolbox do."""

from contextlib import closing, contextmanager
from functools import partial

import numpy as np
import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.qos import qos_profile_sensor_data

import support
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK
from displace_ros.geometry import inverse
from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.maps.map_file import MapFile
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig
from node_support import LATCHED, tf_message, trigger
from route_support import ELSEWHERE, MOUNTING, as_verifier, pose, verdict, view, worst_m
from support import SMALL, WALLS, error

TENTH_NS = 10**8


def map_T_base(tenth):
    return pose(6 + 0.06 * tenth, 2, 0, 12 * np.sin(tenth / 10))


class Localizer:
    """Publishes the robot's odometry and, once it has taken a pose, map -> odom."""

    def __init__(self, rig, stack="amcl"):
        self.rig, self.stack, self.tenth, self.ignores = rig, stack, 0, 0
        self.received, self.map_T_odom = [], None
        self.send = as_verifier(rig)

    def subscribe(self):
        self.rig.node.create_subscription(PoseWithCovarianceStamped, "initialpose", self._take, 10)

    def _take(self, message):
        self.received.append(message)
        if len(self.received) > self.ignores and message.header.frame_id == "map":
            # AMCL adds the odometry since the stamp; slam_toolbox takes the pose as that of its next scan.
            tenth = stamp_ns(message) / TENTH_NS if self.stack == "amcl" else self.tenth
            self.map_T_odom = decode_pose(message.pose.pose) @ inverse(ELSEWHERE @ map_T_base(tenth))

    def drive(self, tenths):
        for self.tenth in range(self.tenth + 1, self.tenth + tenths + 1):  # noqa: B020
            now_ns = self.tenth * TENTH_NS
            self.rig.publish("tf", tf_message("odom", "base_link", ELSEWHERE @ map_T_base(self.tenth), now_ns))
            if self.map_T_odom is not None:
                self.rig.publish("tf", tf_message("map", "odom", self.map_T_odom, now_ns + 10**9))
        self.rig.idle(0.3)

    def recognize(self, anchor="map"):
        """Our answer on a picture of two seconds ago."""
        self.drive(30)
        then, camera = self.tenth - 20, map_T_base(self.tenth - 20) @ MOUNTING
        message = verdict(view(0, ELSEWHERE @ camera), map_T_camera=camera, anchor=anchor)
        message.map_t_base[0].header = convert.header(then * TENTH_NS, "map")
        self.send(message)

    def said(self, text, times=1):
        self.rig.wait(lambda: self.rig.log("bridge").count(text) >= times, text)

    def settle(self, poses, times=1):
        self.rig.wait(lambda: len(self.received) == poses, "initialpose")
        self.drive(1)
        self.said("has taken the pose", times)


@contextmanager
def bridged(stack="amcl", **params):
    with Rig.empty() as rig:
        rig.start("bridge", params, "bridges.initial_pose")
        yield Localizer(rig, stack)


@pytest.mark.parametrize("stack", ["amcl", "slam_toolbox"])
def test_a_late_pose_is_brought_up_to_date_and_sent_once_to_a_late_subscriber_and_again_on_request(stack):
    with bridged(stack, retry_period_s=60) as localizer:
        localizer.recognize()
        localizer.said("waiting for a subscriber")
        localizer.subscribe()
        localizer.settle(1)
        assert error(localizer.map_T_odom, inverse(ELSEWHERE)) < (1e-3, 0.01)
        covariance = localizer.received[0].pose.covariance
        assert all(0.001 < covariance[entry] < 0.25 for entry in (0, 7, 35))

        localizer.recognize()
        localizer.map_T_odom = None
        trigger(localizer.rig, "relocalize")
        localizer.drive(1)
        assert len(localizer.received) == 1  # Neither a stream, nor a pose from before the request.
        localizer.recognize()
        localizer.settle(2, times=2)


def test_it_retries_until_tf_shows_the_pose_and_gives_up_after_a_few():
    with bridged(retry_period_s=1.0, attempts=2) as localizer:
        localizer.subscribe()
        localizer.ignores, localizer.map_T_odom = 3, pose(0, 0.8) @ inverse(ELSEWHERE)
        localizer.recognize()
        localizer.said("taken none of 2")
        assert len(localizer.received) == 2
        trigger(localizer.rig, "relocalize")
        localizer.recognize()
        localizer.settle(4)


def test_nothing_is_sent_unasked_without_at_startup_nor_from_a_map_that_was_not_surveyed():
    with bridged(at_startup=False) as localizer:
        localizer.subscribe()
        localizer.recognize()
        localizer.drive(1)
        trigger(localizer.rig, "relocalize")
        localizer.recognize(anchor="")
        localizer.said("without survey_frame")
        localizer.drive(1)
        assert not localizer.received


SURVEYED = range(10, 90, 10)


@pytest.fixture(scope="module")
def survey():
    """The keyframes, each with the TF links up to its stamp. Odometry slips, and the lidar corrects it."""
    keyframes = drive(WALLS, [map_T_base(tenth) @ MOUNTING for tenth in SURVEYED], start_s=1, camera=SMALL)

    def links(last):
        for tenth in range(last - 7, last + 3):
            map_T_odom = pose(0.003 * tenth, 0, 0, 0.05 * tenth) @ inverse(ELSEWHERE)
            yield "map", "odom", map_T_odom, tenth * TENTH_NS
            yield "odom", "base_link", inverse(map_T_odom) @ map_T_base(tenth), tenth * TENTH_NS

    return [(keyframe, list(links(tenth))) for keyframe, tenth in zip(keyframes, SURVEYED, strict=True)]


def assert_surveyed(map_file):
    with closing(MapFile(map_file)) as file:
        assert [session.anchor for session in file.sessions().values()] == ["map"]
        poses = [one.map_T_camera for one, _ in file.keyframes()]
    assert worst_m(poses, [map_T_base(tenth) @ MOUNTING for tenth in SURVEYED]) < 1e-3


def show(rig, keyframe):
    rig.stream(support.without([keyframe], "odom_T_camera")[0])


def test_a_live_survey_stores_the_poses_of_the_lidar_map(survey, tmp_path):
    with Rig.started({"map_file": tmp_path / "map.db", "survey_frame": "map"}) as rig:
        rig.publish("tf_static", tf_message("base_link", "camera", MOUNTING), LATCHED)
        for keyframe, links in survey:
            for link in links:
                rig.publish("tf", tf_message(*link))
            rig.idle(0.1)
            rig.answer(partial(show, rig, keyframe))
    assert_surveyed(tmp_path / "map.db")


def test_a_survey_from_a_bag_later_starts_amcl_and_feeds_robot_localization(survey, tmp_path):
    def recorded():
        yield "/tf_static", support.tf_static("base_link", "camera", MOUNTING)
        for keyframe, links in survey:
            for parent, child, parent_T_child, now_ns in links:
                message = support.tf_static(parent, child, parent_T_child)
                message.transforms[0].header = support.header(now_ns, parent)
                yield "/tf", message
            yield from (pair for pair in support.driver_messages([keyframe]) if pair[0] != "/odom")

    bag, map_file = support.write_bag(tmp_path / "bag", recorded()), tmp_path / "map.db"
    support.succeed("replay", bag, "--map", map_file, "--out", tmp_path, "-p", "survey_frame:=map")
    assert_surveyed(map_file)

    with Rig.started({"map_file": map_file, "mode": "localization"}) as rig:
        rig.start("bridge", {"retry_period_s": 60}, "bridges.initial_pose")
        rig.wait(lambda: "ready" in rig.log("bridge"), "the bridge")
        amcl, fused = Localizer(rig), []
        amcl.subscribe()
        # robot_localization subscribes best-effort, and takes the pose as that of its base_link_frame.
        rig.node.create_subscription(
            PoseWithCovarianceStamped, "relocalized_pose", fused.append, qos_profile_sensor_data
        )
        rig.publish("tf_static", tf_message("base_link", "camera", MOUNTING), LATCHED)
        amcl.drive(7)
        for keyframe in drive(WALLS, [map_T_base(at) @ MOUNTING for at in (15, 25, 35, 45)], DUSK, 1.5, camera=SMALL):
            amcl.drive(10)
            rig.answer(partial(show, rig, keyframe))
        amcl.settle(1)
        rig.wait(lambda: fused, "a pose to fuse")
    assert error(amcl.map_T_odom @ ELSEWHERE @ map_T_base(45), map_T_base(45)) < (0.05, 1)
    for one in fused:
        assert error(decode_pose(one.pose.pose), map_T_base(stamp_ns(one) / TENTH_NS)) < (0.05, 1)
        assert one.header.frame_id == "map" and (np.linalg.eigvalsh(np.reshape(one.pose.covariance, (6, 6))) > 0).all()

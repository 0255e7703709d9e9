"""The bridge in its own process, against a stand-in with RTAB-Map's messages."""

from dataclasses import replace

import numpy as np
import pytest

import stack_messages
from displace_ros.geometry import inverse
from displace_ros.inputs.messages import decode_pose
from displace_ros.results import Loop, PoseKind
from displace_ros.ros import convert
from displace_ros.ros.rig import Rig
from node_support import tf_message
from route_support import ELSEWHERE, MOUNTING, as_verifier, measured, pose, verdict, view
from support import error

LAP_S = 12


def world_T_base(seconds):
    """Round a circle, a little wider each time."""
    return pose(0, 0, 0, 360 * seconds / LAP_S) @ pose(0, -2 - 0.03 * seconds)


class Rtabmap:
    """It makes a node 0.3 s before each of our keyframes, with ids of its own."""

    def __init__(self, rig):
        from rtabmap_msgs.srv import AddLink

        self.rig, self.links, self.nodes, self.memory = rig, [], {}, set()
        self.odom_T_world, self.session, self.keyframes = ELSEWHERE, 1, 0
        self.send = as_verifier(rig)
        rig.node.create_service(AddLink, "slam/rtabmap/add_link", self._add_link)

    def _add_link(self, request, response):
        self.links.append(request.link)
        return response

    def drive(self, match=None, keep_node=True, **changes):
        """For one second, up to our next keyframe, which may have a loop."""
        from rtabmap_msgs.msg import Info

        number, now_s, node = self.keyframes, self.keyframes + 1, 100 + 3 * self.keyframes
        for tenth in range(10 * now_s - 9, 10 * now_s + 1):
            odom_T_base = self.odom_T_world @ world_T_base(tenth / 10)
            self.rig.publish("tf", tf_message("odom", "base_link", odom_T_base, tenth * 10**8))
        self.nodes[node] = world_T_base(now_s - 0.3)
        self.memory |= {node} if keep_node else set()
        header = convert.header(now_s * 10**9 - 3 * 10**8, "map")
        self.rig.publish("slam/info", Info(header=header, ref_id=node, wm_state=sorted(self.memory)))
        loop, world_T_camera = None, world_T_base(now_s) @ MOUNTING
        if match is not None:
            self.rig.idle(0.4)  # Nothing says when the bridge has read three topics.
            match_T_query = measured(inverse(world_T_base(match + 1) @ MOUNTING) @ world_T_camera)
            loop = Loop(number, match, 1.0, 100, replace(match_T_query, **changes))
        self.send(verdict(view(number, self.odom_T_world @ world_T_camera, self.session), loop))
        self.rig.idle(0.05)
        self.keyframes += 1
        return node

    def link_to(self, node):
        self.rig.wait(lambda: self.links and self.links[-1].to_id == node, f"a link to {node}")
        link = self.links[-1]
        assert error(decode_pose(link.transform), inverse(self.nodes[link.from_id]) @ self.nodes[node]) < (1e-3, 0.01)
        return link


@pytest.fixture(scope="module")
def rtabmap():
    stack_messages.provide("rtabmap_msgs")
    with Rig.empty() as rig:
        rig.start("bridge", {"rtabmap_node": "slam/rtabmap"}, "bridges.rtabmap")
        stand_in = Rtabmap(rig)
        for _ in range(LAP_S + 2):
            stand_in.drive()
        yield stand_in


def test_a_loop_becomes_a_link_between_the_bases_of_its_nearest_nodes(rtabmap):
    link = rtabmap.link_to(rtabmap.drive(match=2))
    information = np.reshape(link.information, (6, 6))
    assert (link.from_id, link.type) == (106, 4) and np.allclose(information, information.T)
    sigmas = np.sqrt(np.diag(np.linalg.inv(information)))
    assert (sigmas[:3] > 0.02).all() and (sigmas[:3] < 0.1).all() and (np.degrees(sigmas[3:]) < 1).all()


def test_the_information_is_along_the_axes_of_the_newer_base(rtabmap):
    covariance = np.diag([1e-6, 1e-6, 4.0, 1e-6, 1e-6, 1e-6])  # Unsure along the match's optical axis.
    node = rtabmap.drive(match=6, covariance=covariance)
    position = np.linalg.inv(np.reshape(rtabmap.link_to(node).information, (6, 6)))[:3, :3]
    optical_axis = (inverse(rtabmap.nodes[node]) @ world_T_base(7) @ MOUNTING)[:3, 2]
    assert optical_axis @ position @ optical_axis == pytest.approx(4.0, abs=0.01)


def test_a_node_that_has_left_the_working_memory_is_passed_over(rtabmap):
    rtabmap.memory.remove(112)
    assert rtabmap.link_to(rtabmap.drive(match=4)).from_id == 115


def test_no_link_is_sent_without_a_sound_metric_pose_or_twice_for_one_node_or_without_a_node_nearby(rtabmap):
    rtabmap.link_to(rtabmap.drive(match=5))
    before = len(rtabmap.links)
    rtabmap.drive(match=6, keep_node=False)
    rtabmap.drive(match=6, kind=PoseKind.DIRECTION)
    rtabmap.drive(match=6, covariance=np.full((6, 6), np.nan))
    rtabmap.memory -= set(range(124, 137))
    rtabmap.drive(match=10)
    rtabmap.link_to(rtabmap.drive(match=6))
    assert len(rtabmap.links) == before + 1


def test_odometry_is_not_carried_over_a_reset(rtabmap):
    rtabmap.drive()
    before, rtabmap.odom_T_world, rtabmap.session = len(rtabmap.links), np.eye(4), 2
    rtabmap.drive(match=1)
    rtabmap.link_to(rtabmap.drive(match=2))
    assert len(rtabmap.links) == before + 1

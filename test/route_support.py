"""A route with exact loops and drifting odometry, for what comes after the verifier. No picture is rendered."""

import numpy as np
from scipy.spatial.transform import Rotation

from displace_ros.evaluation.drives import drifting
from displace_ros.evaluation.scene import FORWARD_T_OPTICAL, route
from displace_ros.geometry import distance_m, inverse, rigid
from displace_ros.graph.noise import spread
from displace_ros.results import Candidates, Judgement, Loop, Pose, Purpose, Reason, Verdict
from displace_ros.view import View
from support import WAYPOINTS


def pose(x, y, z=0.0, yaw_deg=0.0, pitch_deg=0.0, roll_deg=0.0):
    return rigid(Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_matrix(), [x, y, z])


MOUNTING = pose(0.4, -0.2, 1.3, 25, 12, 4) @ FORWARD_T_OPTICAL
"""base_T_camera: off-centre, turned and tilted, so that a wrong frame or direction shows."""
ELSEWHERE = pose(-7, 30, 0, 160)
"""Takes poses into another origin."""
LAP = 44
TRUTH = [*route(WAYPOINTS, 1.0), *route(WAYPOINTS, 1.0, 0.5)]
ODOMETRY = drifting(TRUTH)


def measured(a_T_b):
    return Pose(a_T_b, spread(0.005, 0.05))


def true_loop(query, match=None):
    match = query - LAP if match is None else match
    return Loop(query, match, 1.0, 100, measured(inverse(TRUTH[match]) @ TRUTH[query]))


def false_loop(query, match):
    return Loop(query, match, 1.0, 100, measured(np.eye(4)))


def view(id_, odom_T_camera, session=1, source=""):
    """Keyframe n is stamped n + 1 seconds."""
    poses = {"odom_T_camera": odom_T_camera, "map_T_camera": odom_T_camera, "map_frame": session}
    return View(id_, session, id_, id_, (id_ + 1) * 10**9, source, **poses)


def verdict(query, loop=None, map_T_camera=None, odom_frame="odom", anchor=""):
    """The verifier's message; with `map_T_camera`, that of localizing."""
    from displace_ros.ros.convert import verdict_message

    judged = (Judgement(view(loop.match, None), Reason.ACCEPTED, 1.0, 100, loop.match_T_query),) if loop else ()
    poses = [] if map_T_camera is None else [measured(map_T_camera), measured(map_T_camera @ inverse(MOUNTING))]
    purpose = Purpose.LOCALIZING if poses else Purpose.MAPPING
    found = Candidates(query, purpose=purpose, base_T_camera=MOUNTING, anchor=anchor, odom_frame=odom_frame)
    return verdict_message(Verdict(query, Reason.ACCEPTED, judged, *poses), found, "map")


def as_verifier(rig):
    """Return what publishes a verdict, once a node listens beside the rig itself."""
    from displace_ros.msg import Verdict

    publisher = rig.node.create_publisher(Verdict, "verdicts", 200)
    rig.wait(lambda: publisher.get_subscription_count() > 1, "a subscriber on verdicts")
    return publisher.publish


def worst_m(poses, others):
    return max(distance_m(inverse(one) @ other) for one, other in zip(poses, others, strict=True))

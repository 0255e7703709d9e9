"""Different places that look alike are not joined."""

from dataclasses import replace

import numpy as np
import pytest

from displace_ros.evaluation import textures
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import Wall, block, camera_at, rectangle, room, route
from displace_ros.geometry import rigid
from displace_ros.results import Reason
from support import SMALL, WAYPOINTS, bare, lap, loops, run, without


def corridor(seed, left_m=0.0):
    return list(
        drive(
            room(rectangle(0, 0, 30, 2.4), seed, textures.office),
            route([(1, 1.2), (26, 1.2)], 0.7, left_m),
            camera=SMALL,
        )
    )


def test_corridors_with_the_same_doors_are_not_joined():
    assert loops(run(bare(corridor(1)), bare(corridor(2)), bare(corridor(3, 0.2)))) == []


def test_streets_of_the_same_shape_are_not_joined():
    assert loops(run(bare(lap()), bare(drive(block(1)[0], route(WAYPOINTS, 1.0), camera=SMALL)), min_loop_gap=50)) == []


@pytest.mark.parametrize("texture", [textures.mural, textures.plain])
def test_one_poster_in_two_rooms_is_no_loop(texture):
    def visit(seed):
        walls = [*room(rectangle(0, 0, 8, 7), seed, texture), Wall((7.95, 4.4), (7.95, 2.6), 777, height_m=2.2)]
        poses = [camera_at(3, 3.5, yaw) for yaw in range(40, 360, 20)] + [
            camera_at(x, 3.5, 0) for x in (3, 3.5, 4, 4.5, 5)
        ]
        return bare(drive(walls, poses, camera=SMALL))

    assert loops(run(visit(11), visit(12))) == []


def moved(keyframes, east_m):
    return [replace(one, odom_T_camera=rigid(np.eye(3), [east_m, 0, 0]) @ one.odom_T_camera) for one in keyframes]


def test_where_pictures_cannot_tell_odometry_does():
    first, twin = without(lap(), "depth_m"), without(lap(1.0, 0.3, start_s=1000)[:15], "depth_m")
    assert len(loops(run(bare([*first, *twin])))) >= 12, "by pictures alone the twin is the same street"

    verdicts = run([*first, *moved(twin, 40), *twin])
    in_twin, back = verdicts[len(first) : -len(twin)], verdicts[-len(twin) :]
    assert loops(in_twin) == []
    assert Reason.ODOMETRY in {judgement.reason for verdict in in_twin for judgement in verdict.judgements}
    assert len(loops(back)) >= 12 and all(match < len(first) for _, match in loops(back))


def test_drifting_odometry_hides_no_loop():
    keyframes = without([*lap(), *lap(1.0, 0.3, start_s=1000)], "depth_m")
    drifting, turn = [], np.radians(0.4)
    step = rigid(np.array([[np.cos(turn), 0, np.sin(turn)], [0, 1, 0], [-np.sin(turn), 0, np.cos(turn)]]), [0, 0, 0.03])
    pose = keyframes[0].odom_T_camera
    for before, keyframe in zip([keyframes[0], *keyframes], keyframes, strict=False):
        pose = pose @ np.linalg.inv(before.odom_T_camera) @ keyframe.odom_T_camera @ step
        drifting.append(replace(keyframe, odom_T_camera=pose))
    assert len(loops(run(drifting))) >= 0.9 * len(lap())

"""A robot on a host of its own: `robot.py NAMESPACE NAME FOLDER` drives NAME.in, and saves its loops as NAME.out."""

import pickle
import sys
from contextlib import ExitStack
from pathlib import Path

import rclpy

from displace_ros.inputs.messages import decode_pose, stamp_ns
from displace_ros.ros.dds import make_room_for_pictures
from displace_ros.ros.rig import Rig


def main(namespace, name, folder):
    make_room_for_pictures()
    rclpy.init()
    with ExitStack() as stack:
        rig = Rig(rclpy.get_default_context(), stack, namespace)
        rig.wait_for_answers()

        def mine():
            return [verdict for verdict in rig.heard["verdicts"] if verdict.query.source == name]

        for index, keyframe in enumerate(pickle.loads(Path(folder, f"{name}.in").read_bytes())):
            rig.stream(keyframe, f"{name}/")
            rig.wait(lambda index=index: len(mine()) > index, "a verdict")
    loops = [
        (stamp_ns(loop.query), loop.match.source, stamp_ns(loop.match), decode_pose(loop.match_t_query.pose))
        for verdict in mine()
        for loop in verdict.loop
    ]
    Path(folder, f"{name}.out").write_bytes(pickle.dumps(loops))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A robot on a host of its own: `robot.py NAMESPACE NAME FOLDER` drives NAME.in, and saves its loops as NAME.out."""

import pickle
import sys
from contextlib import ExitStack
from pathlib import Path

import rclpy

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

        route = pickle.loads(Path(folder, f"{name}.in").read_bytes())
        for index, keyframe in enumerate(route):
            if index == len(route) - 6:  # The robots wait for each other, so that neither is first everywhere.
                Path(folder, f"{name}.waits").touch()
                rig.wait(lambda: len(list(Path(folder).glob("*.waits"))) == 2, "the other robot", 200)
            rig.stream(keyframe, f"{name}/")
            rig.wait(lambda index=index: len(mine()) > index, "a verdict")
    Path(folder, f"{name}.out").write_bytes(pickle.dumps([loop for verdict in mine() for loop in verdict.loop]))


if __name__ == "__main__":
    main(*sys.argv[1:])

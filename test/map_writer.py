"""What the test of kills runs in another process."""

from contextlib import closing

import numpy as np

from displace_ros.maps.map_file import MapFile
from displace_ros.maps.reference_tables import Reference
from displace_ros.results import Loop
from displace_ros.view import Payload, View


def keep_writing(path, reports):
    """Open a map, store a few keyframes and close it, over and over, reporting each id once it is stored."""
    random = np.random.default_rng(0)
    reports.put("starting")
    while True:
        with closing(MapFile(path, "create", "model")) as file:
            session = file.add_session("", "")
            for step in range(30):
                payload = Payload(random.bytes(9000), np.zeros((2, 2, 64), np.int8))
                view = View(file.next_keyframe, session.id, step, 0, payload=payload, fixed=session.fixed)
                file.add_keyframe(view, None, Reference(random.normal(size=64), np.zeros(10)))
                reports.put(view.id)
                if step:
                    file.add_loop(Loop(view.id, view.id - 1, 1.0, 50), view.place)

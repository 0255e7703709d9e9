"""Opens a map, stores a few keyframes and closes it, over and over, printing each id once it is stored."""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np

from displace_ros.maps.map_file import MapFile
from displace_ros.maps.reference_tables import Reference
from displace_ros.results import Loop
from displace_ros.view import Payload, View

random = np.random.default_rng(0)
print("starting", flush=True)
while True:
    with closing(MapFile(Path(sys.argv[1]), "create", "model")) as file:
        session = file.add_session("", "")
        for step in range(30):
            payload = Payload(random.bytes(9000), np.zeros((2, 2, 64), np.int8))
            view = View(file.next_keyframe, session.id, step, 0, payload=payload, fixed=session.fixed)
            file.add_keyframe(view, None, Reference(random.normal(size=64), np.zeros(10)))
            sys.stdout.write(f"{view.id}\n")
            sys.stdout.flush()
            if step:
                file.add_loop(Loop(view.id, view.id - 1, 1.0, 50), view.place)

"""The fixed transforms of /tf_static."""

import numpy as np

from displace_ros.geometry import inverse
from displace_ros.inputs.messages import Message, decode_pose, frame_of


class StaticFrames:
    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, message: Message) -> None:
        """Take a TFMessage."""
        for link in message.transforms:
            if (parent_T_child := decode_pose(link.transform)) is not None:
                self._parents[link.child_frame_id.lstrip("/")] = frame_of(link), parent_T_child

    def lookup(self, a: str, b: str) -> np.ndarray | None:
        """Return a_T_b, or None if nothing fixed joins them."""
        (root_a, root_T_a), (root_b, root_T_b) = self._to_root(a), self._to_root(b)
        return inverse(root_T_a) @ root_T_b if a and root_a == root_b else None

    def _to_root(self, frame: str) -> tuple[str, np.ndarray]:
        root_T_frame, passed = np.eye(4), set()
        while frame in self._parents and frame not in passed:
            passed.add(frame)
            frame, parent_T_child = self._parents[frame]
            root_T_frame = parent_T_child @ root_T_frame
        return frame, root_T_frame

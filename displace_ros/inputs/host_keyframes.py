"""A SLAM stack's own keyframes, from displace_ros/Keyframe messages."""

from collections import Counter
from dataclasses import replace

from displace_ros.errors import FrameError
from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.messages import Message, decode_pose, frame_of, stamp_ns
from displace_ros.inputs.pairing import Bundle, Topic
from displace_ros.keyframe import Keyframe

MAX_HOST_ID = 2**63 - 1


def picture_parts(message: Message) -> dict[Topic, Message]:
    """The picture and the CameraInfo of a Keyframe message or a Localize request."""
    return {
        Topic.IMAGE: message.image if message.image.data else message.compressed_image,
        Topic.CAMERA_INFO: message.camera_info,
    }


class HostKeyframes:
    def __init__(self, assembler: Assembler) -> None:
        self._assembler = assembler
        self._last_ids: dict[str, int] = {}
        self._epochs: Counter[str] = Counter()

    def frame(self, message: Message) -> Frame:
        source = "/".join(filter(None, [self._assembler.source, message.source]))
        self._epochs[source] += message.id < self._last_ids.get(source, 0)
        self._last_ids[source] = message.id
        return Frame(stamp_ns(message), lambda: self._keyframe(message, source), True, self._epochs[source], source)

    def _keyframe(self, message: Message, source: str) -> Keyframe:
        if message.id > MAX_HOST_ID:
            raise FrameError(f"the keyframe id {message.id} is above 2**63 - 1")
        parts = picture_parts(message)
        picture = parts[Topic.IMAGE]
        picture.header.stamp, picture.header.frame_id = message.header.stamp, frame_of(message) or frame_of(picture)
        parts |= {
            topic: part
            for topic, part in ((Topic.DEPTH, message.depth), (Topic.LANDMARKS, message.landmarks))
            if part.data
        }
        pose = decode_pose(message.odom_t_camera[0]) if message.odom_t_camera else None
        keyframe = self._assembler.keyframe(Bundle(parts, pose, message.odom_frame, Bundle.CAMERA))
        return replace(keyframe, source=source, host_id=message.id)

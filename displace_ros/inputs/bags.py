"""ROS bags, read with no ROS installed."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import repeat
from pathlib import Path

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from zstandard import FRAME_HEADER

from displace_ros.inputs.bag_topics import TF_TYPE, choose_cameras, choose_tf_topics
from displace_ros.inputs.feed import Feed
from displace_ros.inputs.frames import Frame, lost_frame
from displace_ros.inputs.messages import Message
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.storage.bag_files import BagFiles
from displace_ros.inputs.storage.blocks import Channel, Entry, inflate
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams
from displace_ros.trajectory import Trajectory

log = logging.getLogger(__name__)


class Bag:
    """Messages are paired and keyframes picked just as the node does it."""

    def __init__(self, path: Path, params: RecognizerParams) -> None:
        self.name, self._files, self._params = path.resolve().name, BagFiles(path), params
        self._types = {channel.topic: _type_of(channel) for channel, _ in reversed(self._files.counts.most_common())}
        """A topic that was published with two types is read in the commoner."""
        self.cameras = choose_cameras(str(path), self._types, params)
        """The topics of each source."""
        self._notices = {source: Notices(source) for source in self.cameras}
        for topics in self.cameras.values():
            log.info("reading %s from %s", ", ".join(topics.values()), self.name)

    def __len__(self) -> int:
        pictures = Counter(topics[Topic.IMAGE] for topics in self.cameras.values())
        return sum(
            count * pictures[channel.topic] for channel, count in self._files.counts.items() if self._is_read(channel)
        )

    def __iter__(self) -> Iterator[Frame | Trajectory]:
        cameras = [
            _Camera(topics, choose_tf_topics(topics[Topic.IMAGE], self._types), self._params, self._notices[source])
            for source, topics in self.cameras.items()
        ]
        unread = len(self)
        for item in self._play(cameras):
            unread -= isinstance(item, Frame)
            yield item
        yield from repeat(lost_frame("it lies in a damaged part of the bag", next(iter(self.cameras))), unread)

    def _is_read(self, channel: Channel) -> bool:
        return _type_of(channel) == self._types.get(channel.topic)

    def _play(self, cameras: list["_Camera"]) -> Iterator[Frame | Trajectory]:
        for entry in self._files.read({name for camera in cameras for name in camera.roles}):
            name = entry.channel.topic
            listening = [camera for camera in cameras if name in camera.roles and self._is_read(entry.channel)]
            try:
                message = deserialize(entry)
            except Exception as error:  # Bad bytes surface as whatever the generated parser trips on.
                for camera in listening:
                    yield from camera.miss(name, f"a message on {name} is damaged: {error}")
            else:
                for camera in listening:
                    yield from camera.take(name, message)
        for camera in cameras:
            yield from camera.feed.flush()


class _Camera:
    def __init__(self, topics: dict[Topic, str], tf: list[str], params: RecognizerParams, notices: Notices) -> None:
        self.roles: dict[str, Topic | None] = dict.fromkeys(tf) | {name: topic for topic, name in topics.items()}
        self._transforms, self._notices = Transforms(), notices
        params = params.model_copy(update={"odom_topic": topics.get(Topic.ODOM, "")})
        self.feed = Feed(params, topics[Topic.IMAGE], self._transforms, notices.source, notices)

    def take(self, name: str, message: Message) -> Sequence[Frame | Trajectory]:
        topic = self.roles[name]
        if topic is None:
            self._transforms.add(message, static=name.endswith("static"))
            return self.feed.poll()
        return [self.feed.assembler.camera_path(message)] if topic is Topic.PATH else self.feed.push(topic, message)

    def miss(self, name: str, why: str) -> list[Frame]:
        if self.roles[name] is Topic.IMAGE:
            return [*self.feed.flush(), lost_frame(why, self._notices.source)]
        self._notices.without("some messages", why)
        return []


def _type_of(channel: Channel) -> str:
    """As ROS 2 spells it."""
    package, name = channel.type.partition("/")[0], channel.type.rpartition("/")[2]
    return TF_TYPE if name == "tfMessage" else f"{package}/msg/{name}" if "/" in channel.type else channel.type


@cache
def _types(ros1: bool) -> Typestore:
    """The messages that we read are the same in every release, so a bag's own definitions are not needed."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.LATEST)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TF_TYPE))
    return store


def deserialize(entry: Entry) -> Message:
    kind, data = _type_of(entry.channel), entry.data
    if entry.channel.ros1:
        return _types(True).deserialize_ros1(data, kind)
    return _types(False).deserialize_cdr(inflate(data, "zstd") if data.startswith(FRAME_HEADER) else data, kind)

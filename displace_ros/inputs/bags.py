"""ROS bags, read with no ROS installed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from displace_ros.errors import DisplaceError, FrameError, InputError
from displace_ros.inputs.bag_topics import choose_topics
from displace_ros.inputs.feed import Feed
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.transforms import Transforms
from displace_ros.keyframe import Keyframe
from displace_ros.params import RecognizerParams
from displace_ros.trajectory import Trajectory

log = logging.getLogger(__name__)


class Bag:
    """Messages are paired and keyframes picked just as the node does it."""

    def __init__(self, path: Path, params: RecognizerParams) -> None:
        self.name, self._path = path.resolve().name, path
        with self._open() as reader:
            filled = {name: topic for name, topic in reader.topics.items() if topic.msgcount}
        self.topics = choose_topics(str(path), {name: topic.msgtype or "" for name, topic in filled.items()}, params)
        self._count = filled[self.topics[Topic.IMAGE]].msgcount
        self._params = params.model_copy(update={"odom_topic": self.topics.get(Topic.ODOM, "")})
        log.info("reading %s from %s", ", ".join(self.topics.values()), self.name)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Frame | Trajectory]:
        roles = {name: topic for topic, name in self.topics.items()}
        transforms = Transforms()
        feed = Feed(self._params, self.topics[Topic.IMAGE], transforms)
        with self._open() as reader:
            wanted = [
                connection
                for connection in reader.connections
                if connection.topic in roles or connection.topic.endswith(("tf_static", "/tf"))
            ]
            for connection, _, data in reader.messages(wanted):
                topic = roles.get(connection.topic)
                try:
                    message = reader.deserialize(data, connection.msgtype)
                except Exception as error:  # Bad bytes surface as whatever the generated parser trips on.
                    if topic is Topic.IMAGE:
                        yield from feed.flush()
                        yield _undecodable(f"the message on {connection.topic} is damaged: {error}")
                    continue
                if topic is None:
                    transforms.add(message, connection.topic.endswith("static"))
                    yield from feed.poll()
                elif topic is Topic.PATH:
                    yield feed.assembler.camera_path(message)
                else:
                    yield from feed.push(topic, message)
        yield from feed.flush()

    @contextmanager
    def _open(self) -> Iterator[AnyReader]:
        try:
            with AnyReader([self._path], default_typestore=get_typestore(Stores.LATEST)) as reader:
                yield reader
        except DisplaceError:
            raise
        except Exception as error:  # Each storage format has its own library, and its own errors.
            raise InputError(f"cannot read the bag {self._path}: {error}") from error


def _undecodable(why: str) -> Frame:
    def load() -> Keyframe:
        raise FrameError(why)

    return Frame(0, load, epoch=None)

"""ROS bags, read with no ROS installed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from displace_ros.errors import DisplaceError, FrameError, InputError
from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.bag_topics import choose_topics
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.pairing import Pairer, Topic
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
        self._assembler = Assembler(params, self.topics[Topic.IMAGE])
        log.info("reading %s from %s", ", ".join(self.topics.values()), self.name)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Frame | Trajectory]:
        roles = {name: topic for topic, name in self.topics.items()}
        pairer, assembler = Pairer(), self._assembler
        with self._open() as reader:
            wanted = [
                connection
                for connection in reader.connections
                if connection.topic in roles or connection.topic.endswith("tf_static")
            ]
            for connection, _, data in reader.messages(wanted):
                topic = roles.get(connection.topic)
                try:
                    message = reader.deserialize(data, connection.msgtype)
                except Exception as error:  # Bad bytes surface as whatever the generated parser trips on.
                    if topic is Topic.IMAGE:
                        yield from map(assembler.frame, pairer.flush())
                        yield _undecodable(f"the message on {connection.topic} is damaged: {error}")
                    continue
                if topic is None:
                    assembler.static.add(message)
                elif topic is Topic.PATH:
                    yield assembler.camera_path(message)
                else:
                    yield from map(assembler.frame, pairer.push(topic, message))
        yield from map(assembler.frame, pairer.flush())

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

"""One camera's messages in, its frames out. The node and the bag reader share it."""

from dataclasses import replace

from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.messages import Message, frame_of
from displace_ros.inputs.notices import Notices
from displace_ros.inputs.odometer import Odometer
from displace_ros.inputs.pairing import Bundle, Pairer, Topic
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams


class Feed:
    """Call it from one thread. Its frames may be loaded on any, at any time."""

    def __init__(
        self,
        params: RecognizerParams,
        image_topic: str,
        transforms: Transforms,
        source: str = "",
        notices: Notices | None = None,
    ) -> None:
        """Give `notices` to keep a second reading of one recording from repeating its warnings."""
        self.assembler = Assembler(params, image_topic, transforms, notices or Notices(source))
        self._odometer = Odometer(params, transforms, self.assembler.notices)
        self._pairer = Pairer(self._awaited_ns)

    @property
    def waiting(self) -> bool:
        """Whether a picture still waits for a companion, or for TF."""
        return self._pairer.waiting

    def push(self, topic: Topic, message: Message) -> list[Frame]:
        """Take a message of any topic but the path, and return the pictures that need wait no longer."""
        if topic is Topic.ODOM:
            self._odometer.add(message)
            return self.poll()
        return self._frames(self._pairer.push(topic, message))

    def poll(self) -> list[Frame]:
        """Return the pictures that only waited for what TF has just been given."""
        return self._frames(self._pairer.poll())

    def flush(self) -> list[Frame]:
        """Return every waiting picture, with what it has."""
        return self._frames(self._pairer.flush())

    def _frames(self, bundles: list[Bundle]) -> list[Frame]:
        return [self.assembler.frame(self._odometer.onto(bundle)) for bundle in bundles]

    def _awaited_ns(self, bundle: Bundle) -> list[int]:
        camera = frame_of(bundle.picture)
        odom, body = self._odometer.frames(camera)
        needed = self.assembler.placer.newest_ns(replace(bundle, odom_frame=odom, body_frame=body))
        return needed + self._odometer.newest_ns(camera)

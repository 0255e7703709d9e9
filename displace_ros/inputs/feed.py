"""One camera's messages in, its frames out. The node and the bag reader share it."""

from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.messages import Message
from displace_ros.inputs.pairing import Pairer, Topic
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams


class Feed:
    """Call it from one thread. Its frames may be loaded on any, at any time."""

    def __init__(self, params: RecognizerParams, image_topic: str, transforms: Transforms, source: str = "") -> None:
        self.assembler = Assembler(params, image_topic, transforms, source)
        self._pairer = Pairer(self.assembler.placer.awaited_ns)

    @property
    def waiting(self) -> bool:
        """Whether a picture still waits for a companion, or for TF."""
        return self._pairer.waiting

    def push(self, topic: Topic, message: Message) -> list[Frame]:
        """Take a message of any topic but the path, and return the pictures that need wait no longer."""
        return list(map(self.assembler.frame, self._pairer.push(topic, message)))

    def poll(self) -> list[Frame]:
        """Return the pictures that only waited for what TF has just been given."""
        return list(map(self.assembler.frame, self._pairer.poll()))

    def flush(self) -> list[Frame]:
        """Return every waiting picture, with what it has."""
        return list(map(self.assembler.frame, self._pairer.flush()))

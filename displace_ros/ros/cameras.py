"""All the cameras of a node."""

from collections.abc import Callable, Iterator

from rclpy.exceptions import InvalidNamespaceException
from rclpy.validate_namespace import validate_namespace

from displace_ros.errors import ParameterError
from displace_ros.inputs.assembler import Assembler
from displace_ros.inputs.frames import Frame
from displace_ros.params import RecognizerParams
from displace_ros.ros.camera_input import CameraInput
from displace_ros.ros.listener import Gate
from displace_ros.ros.stage import StageNode
from displace_ros.ros.tf_input import TfInput


class Cameras:
    def __init__(self, node: StageNode[RecognizerParams], on_frame: Callable[[CameraInput, Frame], None]) -> None:
        namespaces = namespaces_of(node.params)
        self.tf = TfInput(node, namespaces, Gate(lambda: any(one.feed.waiting for one in self)), self._poll)
        self._cameras = [CameraInput(node, namespace, self.tf, on_frame) for namespace in namespaces]
        self.assembler = Assembler(node.params, self._cameras[0].image_topic, self.tf.transforms_of(""))
        """For a picture that a service is given."""

    def __iter__(self) -> Iterator[CameraInput]:
        return iter(self._cameras)

    def tick(self) -> None:
        self.tf.adapt()
        self.tf.read(None if any(camera.active for camera in self) else 1)
        for camera in self:
            camera.tick()

    def _poll(self) -> None:
        for camera in self:
            camera.poll()


def namespaces_of(params: RecognizerParams) -> list[str]:
    sources = [name.strip("/") for name in params.cameras]
    for source in sources:
        try:
            validate_namespace(f"/{source}")
        except InvalidNamespaceException as error:
            raise ParameterError(f"cameras cannot hold {source!r}: it is not a namespace") from error
        if sources.count(source) > 1:
            raise ParameterError(f"cameras holds {source!r} twice")
    if len(sources) > 1 and params.image_topic.startswith(("/", "~")):
        raise ParameterError(f"image_topic cannot be {params.image_topic}: with several cameras it must be relative")
    return [name.rstrip("/") for name in params.cameras] or [""]

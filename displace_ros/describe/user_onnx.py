"""A user's own descriptor: an ONNX file that takes ImageNet-normalised RGB, channels first, and gives one vector."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from displace_ros.describe.compiled import Compiled
from displace_ros.describe.patches import IMAGENET_MEAN, IMAGENET_STD, resize_to_rgb
from displace_ros.describe.presets import digest
from displace_ros.describe.runtime import Outputs
from displace_ros.errors import ModelError

FLOATS = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
OPEN_SIDE_PX = 448
"""Where the file leaves a side open. It is a whole number of 14, 16 and 32-pixel patches."""


class UserOnnx:
    batch_size = 1

    def __init__(self, path: Path, threads: int) -> None:
        self.name, self._path = f"{path.name}: OpenVINO fp32 on the CPU, {threads} thread(s)", path
        try:
            graph = onnx.load(path, "protobuf", load_external_data=False).graph
            apart = {ExternalDataInfo(tensor).location for tensor in graph.initializer if uses_external_data(tensor)}
            self.id = f"onnx-{digest(path, *(path.parent / name for name in sorted(apart)))}"
        except OSError as error:
            raise ModelError(f"cannot read {error.filename}: {error.strerror}") from error
        except DecodeError as error:
            raise ModelError(f"{path} is not an ONNX file") from error
        self._size = _input_size(graph, path)
        self._network = Compiled(path, threads)
        try:
            self.run([np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)])
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot run {path}: {' '.join(str(error).split())[-300:]}") from error

    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        return [[self._describe(image)] for image in images]

    def _describe(self, image: np.ndarray) -> np.ndarray:
        picture = (resize_to_rgb(image, *self._size) - IMAGENET_MEAN) / IMAGENET_STD
        output = self._network([picture.transpose(2, 0, 1)[None].copy()])[0]
        vector = output.squeeze().astype(np.float32)
        if vector.ndim != 1:
            raise ModelError(f"the first output of {self._path} must be one vector a picture; it is {output.shape}")
        if not np.isfinite(vector).all():
            raise ModelError(f"{self._path} gives numbers that are not finite")
        return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-12))


def _input_size(graph: onnx.GraphProto, path: Path) -> tuple[int, int]:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [one.type.tensor_type for one in graph.input if one.name not in weights]
    shapes = [[side.dim_value if side.dim_value > 0 else None for side in one.shape.dim] for one in inputs]
    match shapes:
        case [[1 | None, 3 | None, height, width]] if inputs[0].elem_type in FLOATS:
            return height or OPEN_SIDE_PX, width or OPEN_SIDE_PX
    raise ModelError(f"{path} must take one input of floats, [1, 3, height, width]; it takes {shapes or 'none'}")

"""Picture -> descriptor and patch tokens, on the best runtime that this computer has."""

from collections.abc import Sequence
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from displace_ros.describe.patches import patch_grid
from displace_ros.describe.presets import Model
from displace_ros.describe.runtime import GpuOrCpu, Paired, Runtime
from displace_ros.describe.weights import find_weights
from displace_ros.errors import ModelError

if TYPE_CHECKING:
    from displace_ros.params import RecognizerParams


@dataclass(frozen=True)
class Description:
    descriptor: np.ndarray
    """float16, of unit length. Its width is the model's: 4096 at the default."""
    tokens: np.ndarray
    """(rows, columns, 64) int8, each of length 127."""


class Describer:
    """Describes grey or BGR pictures of any size. Several threads may call it at once."""

    def __init__(self, runtime: Runtime, model_id: str, gamma: float = 1.0) -> None:
        self.runtime = runtime
        self.model_id = model_id
        """Descriptors can be compared when this is equal, whichever runtime made them."""
        self._gamma = gamma

    @classmethod
    def load(
        cls,
        device: str = "auto",
        precision: str = "auto",
        threads: int = 1,
        weights_dir: str = "",
        model: str = "default",
        gamma: float = 1.0,
    ) -> "Describer":
        """The arguments are the parameters of the same names."""
        cuda = use_cuda(device)

        def start(found: Model) -> Runtime:
            return _best_runtime(found, find_weights(weights_dir, found.preset.backbone), cuda, precision, threads)

        runtime: Runtime
        if model.lower().endswith(".onnx"):
            from displace_ros.describe.user_onnx import UserOnnx

            runtime = onnx = UserOnnx(Path(model).expanduser(), threads)
            model_id, gives_tokens = onnx.id, False
        else:
            found = Model.find(model)
            runtime, model_id, gives_tokens = start(found), found.id, found.gives_tokens
        if not gives_tokens:
            runtime = Paired(runtime, start(Model.find("default")))
        return cls(runtime, model_id if gamma == 1 else f"{model_id}+gamma-{gamma:g}", gamma)

    @classmethod
    def from_params(cls, p: "RecognizerParams") -> "Describer":
        return cls.load(p.device, p.precision, p.threads, p.weights_dir, p.model, p.gamma)

    @property
    def batch_size(self) -> int:
        """How many pictures `describe_many` does best with."""
        return self.runtime.batch_size

    def describe(self, image: np.ndarray) -> Description:
        return self._describe([image])[0]

    def describe_many(self, images: Sequence[np.ndarray]) -> list[Description]:
        return self._describe(images) if self.batch_size > 1 else [self.describe(image) for image in images]

    def warm_up(self) -> None:
        """Get ready for 640x480, and on a CPU for any 4:3 or 16:9. Another shape delays its first picture a little."""
        self.describe(np.zeros((480, 640, 3), np.uint8))

    def _describe(self, images: Sequence[np.ndarray]) -> list[Description]:
        outputs = self.runtime.run([with_gamma(image, self._gamma) for image in images])
        return [
            Description(descriptor.astype(np.float16), np.rint(127 * _on_full_grid(tokens, image)).astype(np.int8))
            for image, (descriptor, tokens) in zip(images, outputs, strict=True)
        ]


def with_gamma(image: np.ndarray, gamma: float) -> np.ndarray:
    return image if gamma == 1 else cv2.LUT(image, np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8))


def _on_full_grid(tokens: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Interpolate a coarser model's tokens, so that a patch score means the same for every model."""
    rows, columns = patch_grid(*image.shape[:2])
    if tokens.shape[:2] == (rows, columns):
        return tokens
    finer = cv2.resize(tokens, (columns, rows), interpolation=cv2.INTER_LINEAR)
    return np.asarray(finer / np.linalg.norm(finer, axis=2, keepdims=True))


def _best_runtime(model: Model, weights: Path, cuda: bool, precision: str, threads: int) -> Runtime:
    def on_cpu() -> Runtime:
        from displace_ros.describe.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(model, weights, precision, threads)

    def on_gpu() -> Runtime:
        from displace_ros.describe.torch_runtime import TorchRuntime

        return TorchRuntime(model, weights, "cuda")

    return GpuOrCpu(on_gpu, on_cpu) if cuda else on_cpu()


def use_cuda(device: str) -> bool:
    """What the parameter `device` comes to on this computer."""
    if device != "cpu" and find_library("cuda"):  # With no driver, spare the seconds that importing torch takes.
        import torch

        if torch.cuda.is_available():
            return True
    if device == "cuda":
        raise ModelError("device is cuda, but torch finds no CUDA GPU; set device to auto or cpu")
    return False

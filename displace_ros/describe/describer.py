"""Picture -> descriptor and patch tokens, on the best runtime that this computer has."""

import hashlib
import platform
from collections.abc import Sequence
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import cv2
import numpy as np

from displace_ros.describe.patches import PATCH_PX, as_strip, fit_to_grid, position_embedding
from displace_ros.describe.weights import BACKBONE, find_vocabulary, find_weights
from displace_ros.errors import ModelError

if TYPE_CHECKING:
    from displace_ros.params import RecognizerParams


class Runtime(Protocol):
    name: str
    position_table: np.ndarray

    def run(self, pixels: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the descriptor and the tokens of a batch of one."""


@dataclass(frozen=True)
class Description:
    descriptor: np.ndarray
    """(4096,) float16, of unit length."""
    tokens: np.ndarray
    """(rows, columns, 64) int8, each of length 127."""


class Describer:
    """Describes grey or BGR pictures of any size. Several threads may call it at once."""

    batch_size = 1
    """How many pictures `describe_many` does best with."""

    def __init__(self, runtime: Runtime, model_id: str, gamma: float = 1.0) -> None:
        self.runtime = runtime
        self.model_id = model_id
        """Descriptors can be compared when this is equal, whichever runtime made them."""
        self._curve = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
        self._positions: dict[tuple[int, int], np.ndarray] = {}

    @classmethod
    def load(
        cls,
        device: str = "auto",
        precision: str = "auto",
        threads: int = 1,
        weights_dir: str = "",
        vocabulary: str = "",
        gamma: float = 1.0,
    ) -> "Describer":
        """The arguments are the parameters of the same names."""
        vocabulary_path = find_vocabulary(vocabulary)
        runtime = _best_runtime(find_weights(weights_dir), vocabulary_path, device, precision, threads)
        model_id = f"{BACKBONE}+netvlad-{hashlib.sha256(vocabulary_path.read_bytes()).hexdigest()[:12]}"
        return cls(runtime, model_id if gamma == 1 else f"{model_id}+gamma-{gamma:g}", gamma)

    @classmethod
    def from_params(cls, p: "RecognizerParams") -> "Describer":
        return cls.load(p.device, p.precision, p.threads, p.weights_dir, p.vocabulary, p.gamma)

    def describe(self, image: np.ndarray) -> Description:
        pixels = cv2.LUT(fit_to_grid(image), self._curve)
        grid = pixels.shape[0] // PATCH_PX, pixels.shape[1] // PATCH_PX
        if grid not in self._positions:
            self._positions[grid] = position_embedding(self.runtime.position_table, *grid)
        descriptor, tokens = self.runtime.run(as_strip(pixels)[None], self._positions[grid])
        return Description(descriptor[0].astype(np.float16), np.rint(127 * tokens).astype(np.int8).reshape(*grid, -1))

    def describe_many(self, images: Sequence[np.ndarray]) -> list[Description]:
        return [self.describe(image) for image in images]

    def warm_up(self) -> None:
        """Get ready for 4:3 and 16:9 pictures. Another shape delays its first picture by half a second."""
        self.describe(np.zeros((480, 640), np.uint8))


def _best_runtime(weights: Path, vocabulary: Path, device: str, precision: str, threads: int) -> Runtime:
    if device != "cpu" and _has_cuda():
        from displace_ros.describe.torch_runtime import TorchRuntime

        return TorchRuntime(weights, vocabulary, "cuda")
    if device == "cuda":
        raise ModelError("device is cuda, but torch finds no CUDA GPU; set device to auto or cpu")
    from displace_ros.describe.openvino_runtime import OpenVinoRuntime

    if precision == "auto":
        precision = "int8" if platform.machine() in ("x86_64", "AMD64") else "fp32"
    return OpenVinoRuntime(weights, vocabulary, precision, threads)


def _has_cuda() -> bool:
    if find_library("cuda") is None:  # With no driver, spare the seconds that importing torch takes.
        return False
    import torch

    return torch.cuda.is_available()

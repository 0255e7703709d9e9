"""The GPU runtime: pinned memory, resizing on the device, half precision, batches and CUDA graphs.

On a CPU it takes the same steps in fp32, but for the pinning and the graphs.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from threading import Lock

import cv2
import numpy as np
import torch
from torch import Tensor

from displace_ros.describe.network import PlaceNetwork
from displace_ros.describe.patches import interpolation
from displace_ros.describe.presets import Model
from displace_ros.describe.runtime import Outputs

BATCH = 32
MAX_SHAPES = 8
WARM_UP_RUNS = 3
Step = Callable[[], Sequence[Tensor]]
_ONE_AT_A_TIME = Lock()
"""The buffers are shared between calls, and a process may not use CUDA while it captures a graph."""


class TorchRuntime:
    def __init__(
        self, model: Model, weights: Path, device: str, half: bool | None = None, batch_size: int = BATCH
    ) -> None:
        """`half` is by default what suits the device."""
        half = device == "cuda" if half is None else half
        network = PlaceNetwork(model, weights)
        network.backbone.to(torch.float16 if half else torch.float32)
        self._batch = lru_cache(MAX_SHAPES)(partial(_Batch, network.to(device), device))
        self.batch_size = batch_size
        where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
        self.name = f"{model.name}: torch {'fp16' if half else 'fp32'} on {where}"

    @torch.inference_mode()
    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        outputs = []
        for shape, group in groupby(images, np.shape):
            alike = list(group)
            for start in range(0, len(alike), self.batch_size):
                chosen = alike[start : start + self.batch_size]
                with _ONE_AT_A_TIME:  # Only two sizes of batch, because each is a graph with memory of its own.
                    outputs += self._batch(shape, 1 if len(chosen) == 1 else self.batch_size).run(chosen)
        return outputs


class _Batch:
    """The network for so many pictures of one shape. Its buffers stay in place, as a graph needs."""

    def __init__(self, network: PlaceNetwork, device: str, shape: tuple[int, ...], count: int) -> None:
        cuda, cutter = device == "cuda", network.backbone.cutter()
        self._grid = cutter.grid(shape)
        self._staged = torch.zeros(count, *shape, dtype=torch.uint8, pin_memory=cuda)
        self._pictures = self._staged.to(device, copy=True)
        height, width = cutter.size_px(shape)
        method = interpolation(shape[1], width)
        arrays = _resizer(shape[0], height, method), _resizer(shape[1], width, method).T, *cutter.positions(shape)
        constants = [torch.from_numpy(array).to(device, network.backbone.mean.dtype) for array in arrays]
        self._constants = constants  # A graph holds only their addresses.
        step = partial(_forward, network, self._pictures, *constants)
        self._results = [torch.empty(one.shape, pin_memory=cuda) for one in step()]
        self._step = _captured(step) if cuda else step

    def run(self, images: list[np.ndarray]) -> list[Outputs]:
        count = len(images)
        np.stack(images, out=self._staged.numpy()[:count])
        self._pictures[:count].copy_(self._staged[:count], non_blocking=True)
        for result, output in zip(self._results, self._step(), strict=True):
            result[:count].copy_(output[:count])
        descriptors, *tokens = (result.numpy()[:count].copy() for result in self._results)
        return [[descriptors[row], *(one[row].reshape(*self._grid, -1) for one in tokens)] for row in range(count)]


def _resizer(size: int, new_size: int, method: int) -> np.ndarray:
    """OpenCV's resizing along one axis, as a matrix, so that the GPU sees the pixels that a CPU would."""
    return np.asarray(cv2.resize(np.eye(size, dtype=np.float32), (size, new_size), interpolation=method))


def _forward(
    network: PlaceNetwork, pictures: Tensor, down: Tensor, across: Tensor, *positions: Tensor
) -> Sequence[Tensor]:
    planes = pictures.reshape(*pictures.shape[:3], -1).permute(0, 3, 1, 2).to(down.dtype)
    resized = (down @ (planes @ across)).round().clamp(0, 255)
    outputs: Sequence[Tensor] = network(resized.flip(1).expand(-1, 3, -1, -1).permute(0, 2, 3, 1), *positions)
    return outputs


def _captured(step: Step) -> Step:
    """Record the step's kernels once. Launching them one by one takes longer than running them."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # cuBLAS and cuDNN set themselves up on first use, which cannot be captured.
        for _ in range(WARM_UP_RUNS):
            step()
    with torch.cuda.graph(graph, stream=stream):
        outputs = step()

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay

"""A model as ONNX, in the plain form that TensorRT builds and that the parameter `model` takes."""

import io
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.onnx.utils import export

from displace_ros.describe.network import PlaceNetwork
from displace_ros.describe.patches import Size
from displace_ros.describe.presets import Model

OPSET = 17
"""The first with LayerNormalization, which TensorRT needs to keep fp16 from overflowing."""


class ForOneCamera(nn.Module):
    """Normalised RGB, channels first -> the descriptor, and any tokens on their grid."""

    def __init__(self, model: Model, weights: Path, camera: Size) -> None:
        super().__init__()
        self.network = PlaceNetwork(model, weights)
        cutter = self.network.backbone.cutter()
        self.size_px, self._grid = cutter.size_px(camera), cutter.grid(camera)
        self._positions = [torch.from_numpy(one) for one in cutter.positions(camera)]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        backbone = self.network.backbone
        descriptor, *tokens = self.network.head(
            backbone.leave(backbone.blocks(backbone.enter(image, *self._positions)))
        )
        return descriptor, *(one.reshape(-1, *self._grid, one.shape[-1]) for one in tokens)

    def to_onnx(self) -> bytes:
        """With one picture size, and any size of batch."""
        names = ["image", "descriptor", *(["tokens"] if self.network.head.reduce else [])]
        file = io.BytesIO()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            export(
                self,
                (torch.zeros(1, 3, *self.size_px),),
                file,  # type: ignore[arg-type]
                input_names=names[:1],
                output_names=names[1:],
                opset_version=OPSET,
                dynamic_axes={name: {0: "batch"} for name in names},
            )
        return file.getvalue()

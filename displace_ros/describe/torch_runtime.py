"""The torch runtime: CUDA in half precision, or the plain fp32 reference on a CPU."""

from pathlib import Path

import numpy as np
import torch

from displace_ros.describe.network import PlaceNetwork


class TorchRuntime:
    """Runs the torch definition as it is."""

    def __init__(self, weights: Path, vocabulary: Path, device: str) -> None:
        self._device, self._half = device, device == "cuda"
        self._network = PlaceNetwork(weights, vocabulary).to(device)
        self.position_table = self._network.backbone.position_table
        self.name = f"torch fp16 on {torch.cuda.get_device_name()}" if self._half else "torch fp32 on the CPU"

    @torch.inference_mode()
    def run(self, pixels: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = [torch.from_numpy(array).to(self._device) for array in (pixels, positions)]
        with torch.autocast("cuda", torch.float16, enabled=self._half):
            features = self._network.backbone(*inputs)
        descriptor, tokens = self._network.head(features.float())
        return descriptor.cpu().numpy(), tokens.cpu().numpy()

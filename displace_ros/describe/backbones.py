"""The pretrained networks, each cut to give a feature map: (batch, cells, width)."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from displace_ros.describe.patches import IMAGENET_MEAN, IMAGENET_STD, Cutter
from displace_ros.describe.presets import RESNET, VGG, Preset
from displace_ros.errors import ModelError


class Backbone(nn.Module):
    """`enter`, `blocks`, `leave`. Training may change the last blocks."""

    mean: Tensor
    std: Tensor
    stem: nn.Module
    blocks: nn.Sequential
    position_table: np.ndarray = np.empty(0, np.float32)

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self._preset = preset
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN))
        self.register_buffer("std", torch.tensor(IMAGENET_STD))

    def cutter(self) -> Cutter:
        return Cutter(self._preset.cell_px, self._preset.cells, self.position_table)

    def normalise(self, pixels: Tensor) -> Tensor:
        """(batch, height, width, 3) RGB bytes -> channels first, as ImageNet's networks take them."""
        return ((pixels.to(self.mean.dtype) - self.mean) / self.std).permute(0, 3, 1, 2)

    def enter(self, picture: Tensor, *positions: Tensor) -> Tensor:
        entered: Tensor = self.stem(picture)
        return entered

    def leave(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)

    def forward(self, pixels: Tensor, *positions: Tensor) -> Tensor:
        return self.leave(self.blocks(self.enter(self.normalise(pixels), *positions)))


class Dino(Backbone):
    """The first blocks of DINOv2, then the attention values of the next one, which depend less on where a patch
    lies than a block's output does. Positions are an input, so one export serves every aspect ratio."""

    class_token: Tensor

    def __init__(self, preset: Preset, weights: Path) -> None:
        super().__init__(preset)
        vit = _pretrained(preset, weights, depth=preset.blocks + 1, dynamic_img_size=True)
        width, last = vit.embed_dim, vit.blocks[-1]
        self.stem, self.blocks = vit.patch_embed.proj, vit.blocks[:-1]
        self.norm, self.values = last.norm1, nn.Linear(width, width)
        self.values.load_state_dict({name: qkv[-width:] for name, qkv in last.attn.qkv.state_dict().items()})
        positions = vit.pos_embed[0].detach()
        self.position_table = positions[1:].T.reshape(-1, *vit.patch_embed.grid_size).numpy().copy()
        self.register_buffer("class_token", vit.cls_token.detach() + positions[0])

    def enter(self, picture: Tensor, *positions: Tensor) -> Tensor:
        patches = self.stem(picture).flatten(2).transpose(1, 2) + positions[0]
        return torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], dim=1)

    def leave(self, x: Tensor) -> Tensor:
        values: Tensor = self.values(self.norm(x[:, 1:]))
        return values


class Vgg(Backbone):
    """Up to conv5_3, before its ReLU, as in the NetVLAD paper. A block is one of conv5's three layers."""

    def __init__(self, preset: Preset, weights: Path) -> None:
        super().__init__(preset)
        layers = _pretrained(preset, weights).features
        self.stem, self.blocks = layers[:24], nn.Sequential(layers[24:26], layers[26:28], layers[28])


class ResNet(Backbone):
    def __init__(self, preset: Preset, weights: Path) -> None:
        super().__init__(preset)
        net = _pretrained(preset, weights)
        self.stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool, net.layer1, net.layer2, net.layer3)
        self.blocks = net.layer4


def load_backbone(preset: Preset, weights: Path) -> Backbone:
    kinds: dict[str, type[Vgg | ResNet]] = {VGG: Vgg, RESNET: ResNet}
    return kinds.get(preset.backbone, Dino)(preset, weights).eval().requires_grad_(False)


def _pretrained(preset: Preset, weights: Path, **options: Any) -> Any:
    with torch.device("meta"):
        net = timm.create_model(preset.backbone, num_classes=0, **options)
    net.pre_logits = None  # Nine tenths of VGG's weights, and unused.
    try:
        with safe_open(weights, "pt") as file:
            net.load_state_dict({name: file.get_tensor(name) for name in net.state_dict()}, assign=True)
    except (SafetensorError, RuntimeError) as error:
        raise ModelError(f"{weights} does not hold the weights of timm/{preset.backbone}") from error
    return net

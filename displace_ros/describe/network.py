"""The torch definition of the model: DINOv2-S, a PCA of its tokens, and NetVLAD."""

from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from displace_ros.describe.netvlad import NetVLAD
from displace_ros.describe.weights import BACKBONE
from displace_ros.errors import ModelError

BLOCKS = 8
"""Of the backbone's 12. The tokens are the attention values of the next one, which depend less on where
in the picture a patch lies than a block's output does."""
TOKEN_WIDTH = 64
CLUSTERS = 64


class Backbone(nn.Module):
    """The first blocks of DINOv2-S. Positions are an input, so one export serves every aspect ratio."""

    class_token: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, weights: Path) -> None:
        super().__init__()
        with torch.device("meta"):
            vit = timm.create_model(BACKBONE, depth=BLOCKS + 1, dynamic_img_size=True)
        try:
            state = load_file(weights)
            vit.load_state_dict({name: state[name] for name in vit.state_dict()}, assign=True)
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise ModelError(f"{weights} does not hold the weights of timm/{BACKBONE}") from error
        self.width: int = vit.embed_dim
        self.embed, self.blocks, last = vit.patch_embed.proj, vit.blocks[:BLOCKS], vit.blocks[BLOCKS]
        self.norm, self.values = last.norm1, nn.Linear(self.width, self.width)
        self.values.load_state_dict({name: qkv[-self.width :] for name, qkv in last.attn.qkv.state_dict().items()})
        positions = state["pos_embed"][0]
        self.position_table: np.ndarray = positions[1:].T.reshape(-1, *vit.patch_embed.grid_size).numpy().copy()
        self.register_buffer("class_token", state["cls_token"] + positions[0])
        self.register_buffer("mean", 255 * torch.tensor(IMAGENET_DEFAULT_MEAN))
        self.register_buffer("std", 255 * torch.tensor(IMAGENET_DEFAULT_STD))

    def forward(self, pixels: Tensor, positions: Tensor) -> Tensor:
        """(1, height, width, 3) RGB bytes -> (1, patches, width)."""
        normalised = ((pixels.float() - self.mean) / self.std).permute(0, 3, 1, 2)
        patches = self.embed(normalised).flatten(2).transpose(1, 2) + positions
        tokens = self.blocks(torch.cat([self.class_token, patches], dim=1))
        values: Tensor = self.values(self.norm(tokens[:, 1:]))
        return values


class Head(nn.Module):
    """What a vocabulary holds: the reduction of the tokens, and the NetVLAD layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = nn.Linear(width, TOKEN_WIDTH)
        self.netvlad = NetVLAD(CLUSTERS, TOKEN_WIDTH)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the descriptor and the patch tokens, all of unit length."""
        tokens = functional.normalize(self.reduce(features), dim=-1)
        return self.netvlad(tokens), tokens


class PlaceNetwork(nn.Module):
    """Picture -> (descriptor, patch tokens)."""

    def __init__(self, weights: Path, vocabulary: Path) -> None:
        super().__init__()
        self.backbone = Backbone(weights)
        self.head = Head(self.backbone.width)
        try:
            state = load_file(vocabulary)
            self.head.load_state_dict({name: state.pop(name) for name in self.head.state_dict()})
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise ModelError(f"{vocabulary} is not a file from `displace train vocabulary`") from error
        self.calibration = state
        self.eval()

    def forward(self, pixels: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor] = self.head(self.backbone(pixels, positions))
        return outputs

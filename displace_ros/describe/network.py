"""The torch definition of a model: a backbone, and the head that a model's file holds."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import normalize

from displace_ros.describe.backbones import load_backbone
from displace_ros.describe.netvlad import NetVLAD
from displace_ros.describe.presets import Model
from displace_ros.errors import ModelError


class GeM(nn.Module):
    """The generalised mean of the cells, with power 3. Centred, or any two pictures would look alike."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.centre = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return normalize(normalize(features.clamp(min=1e-6).pow(3).mean(dim=1).pow(1 / 3)) - self.centre)


def contrasts(features: Tensor) -> Tensor:
    """How each cell differs from its picture's mean, which mostly shows the light."""
    cells = normalize(features, dim=-1)
    return cells - cells.mean(dim=1, keepdim=True)


class Head(nn.Module):
    """Feature map -> descriptor and, where there is `reduce`, tokens. It has the layers that `state` has."""

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__()

        def linear(name: str) -> nn.Linear | None:
            return nn.Linear(*state[f"{name}.weight"].T.shape) if f"{name}.weight" in state else None

        self.reduce = linear("reduce")
        """The PCA that makes the tokens."""
        self.project = linear("project")
        """From training: makes NetVLAD's input, so that the tokens stay as they are."""
        self.gem = GeM(len(state["gem.centre"])) if "gem.centre" in state else None
        if self.gem is None:
            self.netvlad = NetVLAD(*state["netvlad.centres"].shape)
        self.whiten = linear("whiten")
        self.load_state_dict({name: state[name] for name in self.state_dict()})

    def cells(self, features: Tensor) -> Tensor:
        """What NetVLAD sums."""
        if self.project:
            return normalize(self.project(contrasts(features)), dim=-1)
        return normalize(self.reduce(features) if self.reduce else features, dim=-1)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """All that it returns is of unit length."""
        tokens = [normalize(self.reduce(features), dim=-1)] if self.reduce else []
        descriptor = self.gem(features) if self.gem else self.netvlad(self.cells(features))
        return normalize(self.whiten(descriptor)) if self.whiten else descriptor, *tokens


class PlaceNetwork(nn.Module):
    """Pixels, and a transformer's positions -> what the head returns."""

    def __init__(self, model: Model, weights: Path) -> None:
        super().__init__()
        self.backbone, state = load_backbone(model.preset, weights), load_file(model.file)
        self.tuned = [name for name in state if name.startswith("backbone.")]
        self.ranges = {name: tensor for name, tensor in state.items() if name[0].isdigit()}
        """For int8, by block and layer."""
        try:
            self.load_state_dict({name: state[name] for name in self.tuned}, strict=False)
            self.head = Head(state)
        except (KeyError, RuntimeError) as error:
            raise ModelError(f"{model.file} does not hold a whole model") from error
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor, *positions: Tensor) -> tuple[Tensor, ...]:
        outputs: tuple[Tensor, ...] = self.head(self.backbone(pixels, *positions).float())
        return outputs

"""The named models, and what the parameter `model` resolves to."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from displace_ros.describe.patches import PATCH_PX, PATCHES
from displace_ros.errors import ModelError

DINO_S, DINO_B = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
VGG, RESNET = "vgg16.tv_in1k", "resnet50.a1_in1k"


@dataclass(frozen=True)
class Preset:
    backbone: str
    """Its name in timm."""
    shipped: str
    """The file in heads/ with all that follows the backbone."""
    cell_px: int
    cells: int
    """Of the feature map, at most. The picture is resized to fit, and the time is proportional."""
    blocks: int = 0
    """How many of a transformer's 12 blocks run; 0 for a convolutional network."""


PRESETS = {
    "default": Preset(DINO_S, "default", PATCH_PX, PATCHES, blocks=8),
    # With 154 patches or fewer, like doors along a corridor give false loops.
    "small": Preset(DINO_S, "default", PATCH_PX, 180, blocks=8),
    # The ninth block of DINOv2-B gives a few tokens a huge norm, which ruins int8.
    "large": Preset(DINO_B, "large", PATCH_PX, PATCHES, blocks=8),
    "netvlad": Preset(VGG, "netvlad", 16, 252),
    "gem": Preset(RESNET, "gem", 32, 108),
}


@dataclass(frozen=True)
class Model:
    """A preset's backbone, with the shipped head or with one from `displace train`."""

    name: str
    file: Path
    tuned: bool = False
    """Whether the file also replaces some of the backbone's weights."""

    @classmethod
    def find(cls, model: str) -> "Model":
        if model in PRESETS:
            return cls(model, Path(__file__).with_name("heads") / f"{PRESETS[model].shipped}.safetensors")
        if not (path := Path(model).expanduser()).is_file():
            raise ModelError(f"model {model!r} is neither a file nor a preset ({', '.join(PRESETS)})")
        try:
            with safe_open(path, "np") as file:
                name, tensors = (file.metadata() or {}).get("preset"), file.keys()
        except SafetensorError:
            name = None
        if name not in PRESETS:
            raise ModelError(f"{path} is not a file from `displace train netvlad` or `train vocabulary`")
        return cls(name, path, any(tensor.startswith("backbone.") for tensor in tensors))

    @property
    def preset(self) -> Preset:
        return PRESETS[self.name]

    @property
    def gives_tokens(self) -> bool:
        """The decision's constants hold only for DINOv2's own tokens."""
        return self.preset.blocks > 0 and not self.tuned

    @property
    def id(self) -> str:
        family = "netvlad" if self.name == "default" else self.name
        return f"{self.preset.backbone}+{family}-{digest(self.file)}"


def digest(*paths: Path) -> str:
    """Of the files' content."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            while block := file.read(2**20):
                total.update(block)
    return total.hexdigest()[:12]

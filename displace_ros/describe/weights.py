"""Where a backbone's weights come from."""

from pathlib import Path

from displace_ros.describe.presets import DINO_S
from displace_ros.errors import ModelError

HUB_FILE = "model.safetensors"


def find_weights(weights_dir: str, backbone: str = DINO_S) -> Path:
    """Return the weights in `weights_dir`, or else download them once into the hub's cache."""
    name = HUB_FILE if backbone == DINO_S else f"{backbone}.safetensors"
    advice = f"save {HUB_FILE} from https://huggingface.co/timm/{backbone} as {name}"
    if weights_dir:
        path = Path(weights_dir).expanduser() / name
        if not path.is_file():
            raise ModelError(f"weights_dir has no {path}; {advice} there")
        return path

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(f"timm/{backbone}", HUB_FILE)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(f"timm/{backbone}", HUB_FILE))
    except Exception as error:  # The hub's versions raise different libraries' network errors.
        raise ModelError(
            f"cannot download the weights ({type(error).__name__}); "
            f"{advice} in a folder, and set weights_dir to that folder"
        ) from error

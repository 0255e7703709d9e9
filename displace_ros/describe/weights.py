"""Where the backbone's weights and the vocabulary come from."""

from pathlib import Path

from displace_ros.errors import ModelError

BACKBONE = "vit_small_patch14_dinov2.lvd142m"
WEIGHTS_FILE = "model.safetensors"
SHIPPED_VOCABULARY = Path(__file__).with_name("vocabulary.safetensors")


def find_weights(weights_dir: str) -> Path:
    """Return the weights in `weights_dir`, or else download them once into the hub's cache."""
    source = f"{WEIGHTS_FILE} from https://huggingface.co/timm/{BACKBONE}"
    if weights_dir:
        path = Path(weights_dir).expanduser() / WEIGHTS_FILE
        if not path.is_file():
            raise ModelError(f"weights_dir has no {path}; put {source} there")
        return path

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(f"timm/{BACKBONE}", WEIGHTS_FILE)
    try:
        return Path(cached if isinstance(cached, str) else hf_hub_download(f"timm/{BACKBONE}", WEIGHTS_FILE))
    except Exception as error:  # The hub's versions raise different libraries' network errors.
        raise ModelError(
            f"cannot download the weights ({type(error).__name__}); "
            f"put {source} in a folder, and set weights_dir to that folder"
        ) from error


def find_vocabulary(vocabulary: str) -> Path:
    """Return the user's vocabulary file, or the shipped one."""
    path = Path(vocabulary).expanduser() if vocabulary else SHIPPED_VOCABULARY
    if not path.is_file():
        raise ModelError(f"no vocabulary at {path}; `displace train vocabulary` fits one")
    return path

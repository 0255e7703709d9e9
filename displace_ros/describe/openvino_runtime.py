"""The CPU runtime: the torch definition, exported to OpenVINO once and cached."""

import hashlib
import os
import platform
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from displace_ros.describe.compiled import Compiled, ov
from displace_ros.describe.patches import Cutter
from displace_ros.describe.presets import Model, digest
from displace_ros.describe.runtime import Outputs
from displace_ros.errors import ModelError

_DEFINITION = ("backbones.py", "network.py", "netvlad.py", "presets.py", "quantize.py", "openvino_runtime.py")


class OpenVinoRuntime:
    """Runs the network without importing torch, once the export is cached."""

    batch_size = 1

    def __init__(self, model: Model, weights: Path, precision: str, threads: int) -> None:
        if precision == "auto":
            precision = best_precision()
        if not model.preset.blocks:  # Only the transformers have int8 ranges.
            precision = "fp32"
        self.name = f"{model.name}: OpenVINO {precision} on the CPU, {threads} thread(s)"
        folder = _cache_folder(model, weights, precision)
        if not folder.is_dir():
            _export(model, weights, precision, folder)
        self._cutter = Cutter(model.preset.cell_px, model.preset.cells, np.load(folder / "positions.npy"))
        self._network = Compiled(folder / "model.xml", threads)

    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        return [self._run(image) for image in images]

    def _run(self, image: np.ndarray) -> Outputs:
        descriptor, *tokens = self._network(self._cutter.inputs(image))
        return [descriptor[0], *(one.reshape(*self._cutter.grid(image.shape), -1) for one in tokens)]


def best_precision() -> str:
    """OpenVINO has int8 kernels for every x86, from SSE4.1 to VNNI and AMX, and picks the best that the processor has.

    On ARM only its floating-point ones can be relied on.
    """
    return "int8" if platform.machine() in ("x86_64", "AMD64") else "fp32"


def _cache_folder(model: Model, weights: Path, precision: str) -> Path:
    stat, content = weights.stat(), digest(model.file, *map(Path(__file__).with_name, _DEFINITION))
    key = hashlib.sha256(f"{ov.get_version()} {weights.resolve()} {stat.st_size} {stat.st_mtime_ns} {content}".encode())
    return user_cache_path("displace_ros") / f"{precision}-{key.hexdigest()[:16]}"


def _export(model: Model, weights: Path, precision: str, folder: Path) -> None:
    import torch

    from displace_ros.describe.network import PlaceNetwork
    from displace_ros.describe.quantize import quantize

    network = PlaceNetwork(model, weights)
    if precision == "int8":
        quantize(network.backbone.blocks, network.ranges)
    example = tuple(map(torch.from_numpy, network.backbone.cutter().inputs(np.zeros((3, 4), np.uint8))))
    shapes = [(1, *[-1] * (one.ndim - 2), one.shape[-1]) for one in example]
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(network, example, check_trace=False)
        converted = ov.convert_model(traced, example_input=example, input=shapes)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            ov.save_model(converted, draft / "model.xml", compress_to_fp16=False)
            np.save(draft / "positions.npy", network.backbone.position_table)
            os.rename(draft, folder)
    except (OSError, RuntimeError) as error:
        if not folder.is_dir():  # Otherwise another process has just made the same export.
            raise ModelError(f"cannot cache the model in {folder.parent}: {error}; set XDG_CACHE_HOME") from error

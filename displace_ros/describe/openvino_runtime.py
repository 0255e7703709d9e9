"""The CPU runtime: the torch definition, exported to OpenVINO once and cached."""

import hashlib
import os
import sys
import tempfile
import warnings
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np
from platformdirs import user_cache_path

from displace_ros.describe.patches import PATCH_PX, patch_grid, position_embedding
from displace_ros.errors import ModelError

# Importing OpenVINO reports to Google Analytics, unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

MAX_SHAPES = 6
_DEFINITION = ("network.py", "netvlad.py", "quantize.py", "openvino_runtime.py")


class OpenVinoRuntime:
    """Runs the network without importing torch, once the export is cached."""

    def __init__(self, weights: Path, vocabulary: Path, precision: str, threads: int) -> None:
        self.name = f"OpenVINO {precision} on the CPU, {threads} thread(s)"
        folder = _cache_folder(weights, vocabulary, precision)
        if not folder.is_dir():
            _export(weights, vocabulary, precision, folder)
        self.position_table: np.ndarray = np.load(folder / "positions.npy")
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Left alone, some processors compute in 16 bits, and a pinned thread cannot leave a busy core.
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        self._path = folder / "model.xml"
        self._idle = lru_cache(MAX_SHAPES)(lambda shape: SimpleQueue())

    def run(self, pixels: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Requests of one compiled model take turns, so a thread that finds none idle compiles its own.
        idle = self._idle(pixels.shape)
        try:
            request = idle.get_nowait()
        except Empty:
            core = ov.Core()
            model = core.read_model(self._path)
            model.reshape({0: pixels.shape, 1: positions.shape})  # A fixed shape runs a sixth faster than an open one.
            request = core.compile_model(model, "CPU", self._settings).create_infer_request()
        outputs = request.infer([pixels, positions], share_inputs=True)
        idle.put(request)
        return outputs[0], outputs[1]


def _cache_folder(weights: Path, vocabulary: Path, precision: str) -> Path:
    stat = weights.stat()
    key = hashlib.sha256(f"{ov.get_version()} {weights.resolve()} {stat.st_size} {stat.st_mtime_ns}".encode())
    for path in (vocabulary, *map(Path(__file__).with_name, _DEFINITION)):
        key.update(path.read_bytes())
    return user_cache_path("displace_ros") / f"{precision}-{key.hexdigest()[:16]}"


def _export(weights: Path, vocabulary: Path, precision: str, folder: Path) -> None:
    import torch

    from displace_ros.describe.network import PlaceNetwork
    from displace_ros.describe.quantize import quantize

    network = PlaceNetwork(weights, vocabulary)
    if precision == "int8":
        quantize(network.backbone.blocks, network.calibration)
    rows, columns = patch_grid(3, 4)
    pixels = torch.zeros(1, rows * PATCH_PX, columns * PATCH_PX, 3, dtype=torch.uint8)
    positions = torch.from_numpy(position_embedding(network.backbone.position_table, rows, columns))
    shapes = [(1, -1, -1, 3), (1, -1, network.backbone.width)]
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(network, (pixels, positions), check_trace=False)
        model = ov.convert_model(traced, example_input=(pixels, positions), input=shapes)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            ov.save_model(model, draft / "model.xml", compress_to_fp16=False)
            np.save(draft / "positions.npy", network.backbone.position_table)
            os.rename(draft, folder)
    except (OSError, RuntimeError) as error:
        if not folder.is_dir():  # Otherwise another process has just made the same export.
            raise ModelError(f"cannot cache the model in {folder.parent}: {error}; set XDG_CACHE_HOME") from error

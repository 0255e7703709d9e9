"""An OpenVINO model, compiled for the CPU at each shape of input that it meets."""

import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np

# Importing OpenVINO reports to Google Analytics, unless this module is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

MAX_SHAPES = 6


class Compiled:
    """Several threads may call it at once."""

    def __init__(self, path: Path, threads: int) -> None:
        self._path = path
        self._settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            # Left alone, some processors compute in 16 bits, and a pinned thread cannot leave a busy core.
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        self._idle: Callable[..., SimpleQueue[ov.InferRequest]] = lru_cache(MAX_SHAPES)(lambda shape: SimpleQueue())

    def __call__(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        # Requests of one compiled model take turns, so a thread that finds none idle compiles its own.
        idle = self._idle(inputs[0].shape)
        try:
            request = idle.get_nowait()
        except Empty:
            core = ov.Core()
            model = core.read_model(self._path)
            model.reshape(dict(enumerate(one.shape for one in inputs)))  # A sixth faster than an open shape.
            request = core.compile_model(model, "CPU", self._settings).create_infer_request()
        outputs = request.infer(inputs, share_inputs=True)
        idle.put(request)
        return list(outputs.to_tuple())

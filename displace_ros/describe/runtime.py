"""What runs a network, and two ways to combine such things."""

import logging
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Protocol

import numpy as np

log = logging.getLogger(__name__)
Outputs = list[np.ndarray]
"""One picture's descriptor and, if the network gives them, its tokens: (rows, columns, 64). All of unit length."""


class Runtime(Protocol):
    name: str
    batch_size: int

    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        """Take grey or BGR pictures of any sizes. Several threads may call at once."""


class Paired:
    """The descriptor of one network, with the tokens of another."""

    def __init__(self, retrieval: Runtime, tokens: Runtime) -> None:
        self._retrieval, self._tokens = retrieval, tokens
        self.name = f"{retrieval.name}, and tokens from {tokens.name}"
        self.batch_size = retrieval.batch_size

    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        pairs = zip(self._retrieval.run(images), self._tokens.run(images), strict=True)
        return [[retrieval[0], tokens[1]] for retrieval, tokens in pairs]


class GpuOrCpu:
    """Runs on the GPU until that fails, as when another program takes its memory, and from then on on the CPU.

    A full GPU shows as torch's OutOfMemoryError or as CUDA's or cuBLAS's own error; all are RuntimeErrors.
    """

    def __init__(self, gpu: Callable[[], Runtime], cpu: Callable[[], Runtime]) -> None:
        self._load_cpu, self._lock, self._on_gpu = cpu, Lock(), True
        try:
            self._use(gpu())
        except RuntimeError as error:
            self._leave_gpu(error)

    def run(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        if self._on_gpu:
            try:
                return self._runtime.run(images)
            except RuntimeError as error:
                self._leave_gpu(error)
        return self._runtime.run(images)

    def _use(self, runtime: Runtime) -> None:
        self._runtime, self.name, self.batch_size = runtime, runtime.name, runtime.batch_size

    def _leave_gpu(self, error: RuntimeError) -> None:
        with self._lock:
            if self._on_gpu:
                log.warning("the GPU failed, so describing goes on on the CPU: %s", str(error).partition("\n")[0])
                self._use(self._load_cpu())
                self._on_gpu = False

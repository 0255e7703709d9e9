"""As sitecustomize.py, this gives a node a stand-in for a GPU, which runs out of memory once $GPU_FULL exists."""

import os

from displace_ros.describe import describer
from displace_ros.describe.runtime import GpuOrCpu

real = describer._best_runtime


class Gpu:
    name, batch_size = "a stand-in GPU", 1

    def __init__(self, runtime):
        self._runtime = runtime

    def run(self, images):
        if os.path.exists(os.environ["GPU_FULL"]):
            raise RuntimeError("CUDA out of memory")
        return self._runtime.run(images)


def stand_in(*arguments):
    runtime = real(*arguments)
    return GpuOrCpu(lambda: Gpu(runtime), lambda: runtime)


describer._best_runtime = stand_in

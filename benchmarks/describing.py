"""Time and memory of each preset, against the plain way: eager torch in fp32. Needs neither FAISS, ROS nor data.

With a CUDA GPU it measures that too.
"""

import re
import timeit
from collections.abc import Callable
from pathlib import Path

from common import afresh, hardware, heading, row

# isort: split
import numpy as np

from displace_ros.describe.describer import Describer, use_cuda
from displace_ros.describe.presets import PRESETS, Model
from displace_ros.describe.weights import find_weights

PICTURE = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)


def median_ms(work: Callable[[], object], runs: int) -> float:
    work()
    return 1000 * float(np.median(timeit.repeat(work, number=1, repeat=runs)))


def eager(preset: str, device: str, resize: bool = True) -> Callable[[], object]:
    """From the picture in host memory to the outputs in host memory."""
    import torch

    from displace_ros.describe.network import PlaceNetwork

    model = Model.find(preset)
    network = PlaceNetwork(model, find_weights("", model.preset.backbone)).to(device)
    cutter = network.backbone.cutter()

    def work() -> object:
        inputs = cutter.inputs(PICTURE) if resize else [PICTURE[None]]
        return [one.cpu() for one in network(*(torch.from_numpy(one).to(device) for one in inputs))]

    return work


def _export(preset: str) -> None:
    Describer.load("cpu", model=preset)


def _cost(preset: str) -> tuple[float, int]:
    describer = Describer.load("cpu", model=preset)
    spent = median_ms(lambda: describer.describe(PICTURE), 9)
    return spent, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1000


def cpu_cost(preset: str) -> tuple[float, int]:
    """Return the ms a picture on one core, and the peak MB of a fresh process that only describes."""
    afresh(_export, preset)
    return afresh(_cost, preset)


def on_cpu() -> None:
    classic = median_ms(eager("netvlad", "cpu", resize=False), 3)
    heading("One core, 640x480", "ms", "MB", "Times as fast as the first")
    row(["VGG-16 NetVLAD at full size, eager torch", classic, "", 1.0])
    for preset in PRESETS:
        spent, megabytes = cpu_cost(preset)
        row([preset, spent, megabytes, classic / spent])


def on_gpu(preset: str) -> None:
    describer = Describer.load("cuda", model=preset)
    batch = [PICTURE.copy() for _ in range(8 * describer.batch_size)]
    plain, one = median_ms(eager(preset, "cuda"), 50), median_ms(lambda: describer.describe(PICTURE), 200)
    rate = 1000 * len(batch) / median_ms(lambda: describer.describe_many(batch), 10)
    row([describer.runtime.name, f"{plain:.2f}", f"{one:.2f}", plain / one, round(rate)])


def main() -> None:
    print(hardware())
    on_cpu()
    if use_cuda("auto"):
        heading("GPU, 640x480", "Eager fp32, ms", "ms", "Times as fast", "Pictures a second, batched")
        for preset in PRESETS:
            on_gpu(preset)


if __name__ == "__main__":
    main()

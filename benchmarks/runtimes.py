"""Time and recall@1 of each runtime, against eager fp32 torch on one core. Needs neither FAISS nor ROS."""

import time

from common import data_folder, hardware, heading, row

# isort: split
import cv2
import numpy as np
import torch

from displace_ros.describe.describer import Describer
from displace_ros.describe.presets import Model
from displace_ros.describe.torch_runtime import TorchRuntime
from displace_ros.describe.weights import find_weights

PAIRS = (("night_right", "day_right"), ("night_right", "day_left"), ("day_right", "day_left"))


def main() -> None:
    torch.set_num_threads(1)
    walks = {
        path.name: [cv2.imread(str(file)) for file in sorted(path.glob("*.jpg"))]
        for path in (data_folder() / "gardens-point").iterdir()
    }
    describers = [Describer(TorchRuntime(Model.find("default"), find_weights(""), "cpu"), ""), Describer.load("cpu")]
    describers += [Describer.load("cuda")] if torch.cuda.is_available() else []
    print(hardware())
    heading("Runtime", "ms a picture", "Speed-up", *(f"{query} to {reference}" for query, reference in PAIRS), "Mean")
    medians: list[float] = []
    for describer in describers:
        describer.warm_up()
        seconds, descriptors = [], {name: [] for name in walks}
        for name, pictures in walks.items():
            for picture in pictures:
                start = time.perf_counter()
                descriptors[name].append(describer.describe(picture).descriptor.astype(np.float32))
                seconds.append(time.perf_counter() - start)
        medians.append(1000 * float(np.median(seconds)))
        best = [
            (np.array(descriptors[query]) @ np.array(descriptors[reference]).T).argmax(axis=1)
            for query, reference in PAIRS
        ]
        recalls = [100 * float(np.mean(abs(found - np.arange(len(found))) <= 3)) for found in best]
        row([describer.runtime.name, medians[-1], medians[0] / medians[-1], *recalls, float(np.mean(recalls))])


if __name__ == "__main__":
    main()

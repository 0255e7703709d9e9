"""Recall@1 errors before and after `displace train netvlad`, on a stretch of Gardens Point that it has not seen.

Arguments name presets. The first run computes the backbones' feature maps, about seven minutes of one core.
"""

import sys
import time
from itertools import permutations

from common import data_folder, hardware, heading, row

# isort: split
import numpy as np
import torch
from place_sets import WALKS, load
from remembering import remembered

from displace_ros.describe.network import PlaceNetwork
from displace_ros.describe.presets import Model
from displace_ros.describe.weights import find_weights
from displace_ros.training.netvlad import Settings, Trainer
from displace_ros.training.site import Site

STRETCHES = {"first": range(95), "last": range(105, 200)}
TOLERANCE = 3


def errors(trainer: Trainer, kept: list[torch.Tensor]) -> int:
    """Each walk asks each other one."""
    walks = trainer.describe_all(kept).chunk(len(WALKS))
    found = torch.stack([(queries @ references.T).argmax(dim=1) for queries, references in permutations(walks, 2)])
    return int(((found - torch.arange(found.shape[1])).abs() > TOLERANCE).sum())


def trial(preset: str, images: dict[str, list[np.ndarray]], stretch: str, settings: Settings) -> list[object]:
    frames, model = STRETCHES[stretch], Model.find(preset)
    walks = np.repeat(np.arange(len(WALKS)), len(frames))
    site = Site([], np.tile(frames, len(WALKS))[:, None], 0 * walks, walks, TOLERANCE)
    trainer = Trainer(PlaceNetwork(model, find_weights("", model.preset.backbone)), site, settings)
    kept = {
        name: [remembered(f"{preset} features {settings.blocks}", trainer.frozen_part, image) for image in chosen]
        for name, chosen in images.items()
    }
    seen, (unseen,) = kept.pop(stretch), kept.values()
    shipped = errors(trainer, unseen)
    trainer.start(seen)
    untrained, began = errors(trainer, unseen), time.process_time()
    trainer.train(seen)
    spent, trained = time.process_time() - began, errors(trainer, unseen)
    return [preset, stretch, settings.seed, shipped, untrained, trained, 100 - 100 * trained / untrained, spent]


def main() -> None:
    walks = [load(data_folder() / "gardens-point" / walk) for walk in WALKS]
    images = {name: [walk[frame] for walk in walks for frame in frames] for name, frames in STRETCHES.items()}
    print(hardware())
    heading("Preset", "Trained on", "Seed", "Shipped", "k-means start", "Trained", "Fewer, %", "Training, s")
    for preset in sys.argv[1:] or ("netvlad", "default"):
        for stretch in STRETCHES:
            for seed in range(3):
                row(trial(preset, images, stretch, Settings(seed=seed)))


if __name__ == "__main__":
    main()

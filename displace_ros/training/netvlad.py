"""Adapt NetVLAD to a site, from pictures with rough positions."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from scipy.linalg import eigh
from torch import Tensor, nn
from torch.nn.functional import normalize

from displace_ros.describe.network import Head, PlaceNetwork, contrasts
from displace_ros.describe.patches import TOKEN_WIDTH
from displace_ros.errors import InputError
from displace_ros.retrieve.rerank import mutual_nearest
from displace_ros.training.loop import CHECKPOINT_STEPS, Tensors, optimise
from displace_ros.training.site import Site
from displace_ros.training.vocabulary import CLUSTERS, fit_pca, start_netvlad

QUERIES, NEGATIVES = 4, 4
MARGIN = 0.1
"""On squared distances, as in the paper."""
SAMPLED_PICTURES, SAMPLED_PAIRS, SAMPLED_CELLS = 400, 600, 25_000
PROJECTIONS = 2
"""The first one matches pictures and cells better for the second."""
RIDGE = 0.1
PACE = {"netvlad": 1.0, "project": 0.1, "backbone": 0.01}
"""Of the loop's learning rate. The more numbers a layer has to overfit with, the slower it moves."""


@dataclass(frozen=True)
class Settings:
    steps: int = 100
    blocks: int = 0
    """How many of the backbone's last blocks learn too."""
    cell_width: int = 64
    """What the cells are projected to before NetVLAD; 0 leaves them as they are."""
    dimensions: int = 0
    """Of the whitening PCA at the end; 0 is none."""
    seed: int = 0
    device: str = "cpu"


class Trainer:
    """Changes `network` in place. Settings that cannot work are refused here, before any picture is read."""

    def __init__(self, network: PlaceNetwork, site: Site, settings: Settings) -> None:
        self._network, self._site, self._settings = network.to(settings.device), site, settings
        self._positives, self._cutter = site.positives(), network.backbone.cutter()
        blocks = network.backbone.blocks
        if settings.blocks > len(blocks):
            raise InputError(f"--blocks cannot be {settings.blocks}: this backbone has {len(blocks)}")
        if 2 * settings.dimensions > len(site.pictures):
            raise InputError(f"a PCA needs twice as many pictures as --dimensions; there are {len(site.pictures)}")
        if settings.dimensions > CLUSTERS * (settings.cell_width or TOKEN_WIDTH):
            raise InputError(f"--dimensions cannot be more than {CLUSTERS} times --cell-width")
        self._frozen, self._learning = blocks[: len(blocks) - settings.blocks], blocks[len(blocks) - settings.blocks :]
        self._kept: list[Tensor] = []

    @torch.no_grad()
    def frozen_part(self, picture: np.ndarray) -> Tensor:
        """All the work on a picture that training does not change."""
        backbone = self._network.backbone
        pixels, *positions = (torch.from_numpy(one).to(self._settings.device) for one in self._cutter.inputs(picture))
        x = self._frozen(backbone.enter(backbone.normalise(pixels), *positions))
        return (x if self._settings.blocks else backbone.leave(x)).half().cpu()

    def features(self, kept: Tensor) -> Tensor:
        x = kept.to(self._settings.device).float()
        return self._network.backbone.leave(self._learning(x)) if self._settings.blocks else x

    def describe(self, kept: Tensor) -> Tensor:
        descriptor: Tensor = self._network.head(self.features(kept))[0][0]
        return descriptor

    @torch.no_grad()
    def describe_all(self, kept: list[Tensor]) -> Tensor:
        return torch.stack([self.describe(one) for one in kept])

    def train(
        self, kept: list[Tensor], checkpoint: Path | None = None, report: Callable[[int, str], None] = lambda *_: None
    ) -> None:
        """`kept` holds the frozen part of each of the site's pictures."""
        self._kept, settings = kept, self._settings
        self.start(kept)
        for _ in range(PROJECTIONS if settings.cell_width else 0):
            self._project()
        self._descend(checkpoint, report)
        if settings.dimensions:
            weight, bias = fit_pca(self.describe_all(kept).cpu(), settings.dimensions, whiten=True)
            self._set_head(self._network.head.state_dict() | {"whiten.weight": weight, "whiten.bias": bias})

    def start(self, kept: list[Tensor]) -> None:
        """The untrained model: VLAD on the site's own k-means centres."""
        cells = self._sample(kept, self._network.head.reduce or nn.Identity())
        self._set_head(start_netvlad(cells, self._settings.seed))

    def to_bytes(self, preset: str) -> bytes:
        """The content of a file for the parameter `model`."""
        network = self._network
        backbone = network.backbone.named_parameters("backbone")
        tuned = {name: one for name, one in backbone if one.requires_grad or name in network.tuned}
        tensors = network.head.state_dict() | network.ranges | tuned
        return save({name: one.detach().cpu().contiguous() for name, one in tensors.items()}, {"preset": preset})

    def _set_head(self, layers: Tensors) -> None:
        reduce = self._network.head.reduce
        head = Head(layers | (reduce.state_dict(prefix="reduce.") if reduce else {}))
        self._network.head = head.requires_grad_(False).to(self._settings.device)

    @torch.no_grad()
    def _sample(self, kept: list[Tensor], cells_of: Callable[[Tensor], Tensor]) -> Tensor:
        random = np.random.default_rng(self._settings.seed)
        chosen = random.permutation(len(kept))[:SAMPLED_PICTURES]
        cells = torch.cat([cells_of(self.features(kept[index]))[0].cpu() for index in chosen])
        return cells[random.permutation(len(cells))[:SAMPLED_CELLS]]

    @torch.no_grad()
    def _project(self) -> None:
        """Keep the directions in which cells differ, but matching cells of two passes do not.

        A few hundred places are too few for the triplets to find these, but they hold many thousands of cells.
        """
        cells, cache = self._sample(self._kept, contrasts), self.describe_all(self._kept)
        passes = [(query, near) for query, others in self._positives.items() for near in others]
        change = torch.zeros(cells.shape[1], cells.shape[1])
        for index in np.random.default_rng(self._settings.seed).permutation(len(passes))[:SAMPLED_PAIRS]:
            query, near = passes[index]
            change += self._change(query, _best(near, cache[near] @ cache[query]))
        change = len(change) * change / (change.trace() + 1e-9) + RIDGE * torch.eye(len(change))
        directions = eigh(torch.cov(cells.T).double().numpy(), change.double().numpy())[1]
        weight = torch.from_numpy(directions[:, -self._settings.cell_width :].T).float()
        layers = {"project.weight": weight, "project.bias": torch.zeros(len(weight))}
        self._set_head(layers | start_netvlad(cells @ weight.T, self._settings.seed))

    def _change(self, *pair: int) -> Tensor:
        """The scatter of the differences between two pictures' mutually nearest cells."""
        features, head = [self.features(self._kept[index]) for index in pair], self._network.head
        here, there = (contrasts(one)[0].cpu() for one in features)
        first, second = (
            (head.cells(one) if head.project else normalize(contrasts(one), dim=-1))[0] for one in features
        )
        rows, columns = mutual_nearest((first @ second.T).cpu().numpy())
        difference = here[rows] - there[columns]
        return difference.T @ difference

    def _descend(self, checkpoint: Path | None, report: Callable[[int, str], None]) -> None:
        network, queries, cache = self._network, list(self._positives), list[Tensor]()
        for part in filter(None, (network.head.netvlad, network.head.project, self._learning)):
            part.requires_grad_(True)
        tensors: Tensors = {name: one for name, one in network.named_parameters() if one.requires_grad}

        def loss_of(random: np.random.Generator) -> Tensor:
            if not cache:
                cache.append(self.describe_all(self._kept))
            return torch.stack(
                [self._triplets(query, cache[0], random) for query in random.choice(queries, QUERIES)]
            ).mean()

        data = hashlib.sha256(self._site.positions.tobytes())
        for one in self._kept:
            data.update(one.numpy().tobytes())
        job = f"{self._settings} {self._site.radius} {data.hexdigest()}"
        pace = {name: PACE[name.removeprefix("head.").split(".")[0]] for name in tensors}
        for step, loss in optimise(tensors, loss_of, self._settings.steps, self._settings.seed, checkpoint, job, pace):
            if refresh := step % CHECKPOINT_STEPS == 0:  # Just where a resumed run would make the cache anew.
                cache.clear()
            report(step, f"step {step}: loss {loss:.3f}" if refresh else "")

    def _triplets(self, query: int, cache: Tensor, random: np.random.Generator) -> Tensor:
        """The hinge of one query against its best positive, and the hardest negatives of the whole site."""
        descriptor, far, passes = self.describe(self._kept[query]), self._site.far(query), self._positives[query]
        likeness, near = cache @ descriptor.detach(), passes[random.integers(len(passes))]
        hardest = far[likeness[far].argsort(descending=True)[:NEGATIVES].cpu().numpy()]
        others = [self.describe(self._kept[index]) for index in (_best(near, likeness[near]), *hardest)]
        distances = 2 - 2 * torch.stack(others) @ descriptor
        return (distances[0] - distances[1:] + MARGIN).relu().mean()


def _best(near: np.ndarray, likeness: Tensor) -> int:
    """The positive: positions do not say which of the near pictures look the same way."""
    return int(near[int(likeness.argmax())])

"""Fit a preset's head to pictures with no positions: PCA, k-means and the int8 ranges. The shipped heads are these."""

from collections.abc import Iterable
from pathlib import Path

import faiss
import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor
from torch.nn.functional import linear, normalize

from displace_ros.describe.backbones import load_backbone
from displace_ros.describe.netvlad import NetVLAD
from displace_ros.describe.network import GeM
from displace_ros.describe.patches import TOKEN_WIDTH
from displace_ros.describe.presets import PRESETS
from displace_ros.describe.quantize import measuring_ranges
from displace_ros.errors import InputError
from displace_ros.training.loop import Tensors

CLUSTERS = 64
MIN_PICTURES = 10
"""k-means wants about 40 cells for each of its centres."""


@torch.no_grad()
def fit_vocabulary(pictures: Iterable[np.ndarray], weights: Path, seed: int = 0, preset: str = "default") -> bytes:
    """Return the content of a file for the parameter `model`."""
    backbone = load_backbone(PRESETS[preset], weights)
    cutter = backbone.cutter()
    with measuring_ranges(backbone.blocks) as ranges:
        features = [backbone(*map(torch.from_numpy, cutter.inputs(picture))) for picture in pictures]
        if len(features) < MIN_PICTURES:
            raise InputError(f"a vocabulary needs {MIN_PICTURES} pictures or more; found {len(features)}")
    cells = torch.cat(features, dim=1)[0]
    if preset == "gem":
        head = {"gem.centre": torch.cat(list(map(GeM(cells.shape[1]), features))).mean(dim=0)}
    elif PRESETS[preset].blocks:
        weight, bias = fit_pca(cells, TOKEN_WIDTH)
        head = {"reduce.weight": weight, "reduce.bias": bias, **start_netvlad(linear(cells, weight, bias), seed)}
    else:
        head = start_netvlad(cells, seed)
    return save(head | ranges, {"preset": preset})


def fit_pca(points: Tensor, width: int, whiten: bool = False) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of a linear layer."""
    pca = faiss.PCAMatrix(points.shape[1], width, -0.5 * whiten)
    pca.epsilon = 1e-9
    pca.train(points.numpy())
    weight, bias = (torch.from_numpy(faiss.vector_to_array(part)) for part in (pca.A, pca.b))
    return weight[: width * points.shape[1]].view(width, -1), bias


def start_netvlad(cells: Tensor, seed: int) -> Tensors:
    """NetVLAD as VLAD on the k-means centres of these cells, scaled to unit length."""
    points = normalize(cells).numpy()
    kmeans = faiss.Kmeans(
        points.shape[1], CLUSTERS, niter=30, seed=seed, min_points_per_centroid=1, max_points_per_centroid=2000
    )
    kmeans.train(points)
    # As in the paper: on average the nearest centre gets 100 times the second nearest's share.
    distances, _ = kmeans.index.search(points, 2)
    gap = float(np.mean(distances[:, 1] - distances[:, 0]))
    if not gap > 1e-4:
        raise InputError("the pictures are all alike; give some that show the site")
    layer = NetVLAD(CLUSTERS, points.shape[1])
    layer.start_from(torch.from_numpy(kmeans.centroids), float(np.log(100)) / gap)
    return dict(layer.state_dict(prefix="netvlad."))

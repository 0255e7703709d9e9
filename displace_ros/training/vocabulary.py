"""Fit a vocabulary: the tokens' PCA, NetVLAD's k-means start, and the int8 ranges."""

from collections.abc import Iterable
from pathlib import Path

import faiss
import numpy as np
import torch
from safetensors.torch import save
from torch.nn import functional

from displace_ros.describe.network import CLUSTERS, TOKEN_WIDTH, Backbone, Head
from displace_ros.describe.patches import PATCH_PX, fit_to_grid, position_embedding
from displace_ros.describe.quantize import measuring_ranges
from displace_ros.errors import InputError

MIN_PICTURES = 10
"""k-means wants about 40 tokens for each of its centres."""


@torch.no_grad()
def fit_vocabulary(pictures: Iterable[np.ndarray], weights: Path, seed: int = 0) -> bytes:
    """Return the content of a safetensors file for the `vocabulary` parameter."""
    backbone = Backbone(weights).eval()
    with measuring_ranges(backbone.blocks) as ranges:
        features = [_features(backbone, picture) for picture in pictures]
        if len(features) < MIN_PICTURES:
            raise InputError(f"a vocabulary needs {MIN_PICTURES} pictures or more; found {len(features)}")
    head = fit_head(torch.cat(features), seed)
    return save({**head.state_dict(), **ranges})


def _features(backbone: Backbone, picture: np.ndarray) -> torch.Tensor:
    pixels = fit_to_grid(picture)
    positions = position_embedding(backbone.position_table, *(side // PATCH_PX for side in pixels.shape[:2]))
    features: torch.Tensor = backbone(torch.from_numpy(pixels[None]), torch.from_numpy(positions))
    return features[0]


@torch.no_grad()
def fit_head(features: torch.Tensor, seed: int) -> Head:
    """Fit to the backbone's tokens, (count, width)."""
    head = Head(features.shape[1])
    pca = faiss.PCAMatrix(features.shape[1], TOKEN_WIDTH)
    pca.train(features.numpy())
    head.reduce.weight.copy_(torch.from_numpy(faiss.vector_to_array(pca.A)).view_as(head.reduce.weight))
    head.reduce.bias.copy_(torch.from_numpy(faiss.vector_to_array(pca.b)))

    tokens = functional.normalize(head.reduce(features), dim=1).numpy()
    kmeans = faiss.Kmeans(TOKEN_WIDTH, CLUSTERS, niter=30, seed=seed, max_points_per_centroid=2000)
    kmeans.train(tokens)
    # As in the paper: on average the nearest centre gets 100 times the second nearest's share.
    distances, _ = kmeans.index.search(tokens, 2)
    alpha = np.log(100) / np.mean(distances[:, 1] - distances[:, 0])
    head.netvlad.start_from(torch.from_numpy(kmeans.centroids), float(alpha))
    return head

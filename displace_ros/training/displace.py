"""Learned DisPlace: a head that starts as the closed form, and weights that say how far to trust each reference."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from displace_ros.errors import ModelError
from displace_ros.retrieve.place_models import (
    WIDTH,
    Fitted,
    Learned,
    References,
    head,
    place_scores,
    reference_weights,
    unit,
)
from displace_ros.training.closed_form import fit_projection
from displace_ros.training.loop import Tensors, optimise
from displace_ros.training.validation import held_out, validate

MIN_REVISITED = 16
BATCH, VIEWS, WEIGHED_QUERIES = 128, 4, 24
TEMPERATURE, MARGIN = 0.07, 0.5
HEAD_SCALE = 512
"""The head's output is normalised, so its scale only sets how far a step of the optimiser moves it."""
QUERY_NOISE = 1.5
"""The head has seen every training picture, so these lie nearer their places than a new query will."""
VALIDATE_STEPS = 50
COLLAPSED = 0.05


@dataclass(frozen=True)
class Settings:
    steps: int = 200
    seed: int = 0
    device: str = "cpu"


def start(references: References, seed: int) -> dict[str, np.ndarray]:
    """The untrained model. Its 128 hidden units are the closed form's 64 directions, each with both signs."""
    random, projection = np.random.default_rng(seed), fit_projection(references).tensors
    tensors = {
        f"hidden.{part}": HEAD_SCALE * np.concatenate([value, -value], axis=-1)
        for part in ("weight", "bias")
        for value in [projection[f"projection.{part}"]]
    }
    tensors |= {"out.weight": np.vstack([np.eye(WIDTH), -np.eye(WIDTH)]) / 2**0.5, "out.bias": np.zeros(WIDTH)}
    inputs = {
        "weigh1": 4 * WIDTH,
        "weigh2": WIDTH,
        "weigh3": WIDTH,
        "side1": references.side_inputs.shape[1],
        "side2": WIDTH,
    }
    for name, size in inputs.items():
        spread = 0 if name in ("weigh3", "side2") else size**-0.5 * (4 if name == "side1" else 1)
        tensors |= {f"{name}.weight": random.normal(0, spread, (size, WIDTH)), f"{name}.bias": np.zeros(WIDTH)}
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def draw_batch(groups: list[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Up to 128 references: 2 to 4 views each of at least 16 places."""
    chosen = [random.permutation(groups[index])[:VIEWS] for index in random.permutation(len(groups))[: BATCH // 2]]
    return np.concatenate(
        [views for views, total in zip(chosen, np.cumsum(list(map(len, chosen))), strict=True) if total <= BATCH]
    )


def losses(
    tensors: Tensors, descriptors: Tensor, side: Tensor, places: Tensor, queries: Tensor, noise: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the contrastive, triplet and orthogonality losses, and the mean weight of true references.

    `queries` are the batch's rows that are scored against all the others, place by place.
    """
    r = head(tensors, descriptors)
    q = unit(r[queries] + noise)
    other = queries[:, None] != torch.arange(len(r), device=r.device)
    weights = reference_weights(tensors, q[:, None], r, side, torch)
    members = places.unique()[:, None] == places
    scores = place_scores(q[:, None], r, weights, (members & other[:, None]).float())
    contrastive = torch.nn.functional.cross_entropy(scores / TEMPERATURE, members[:, queries].float().T)

    same, distances = places[queries, None] == places, 2 - 2 * q @ r.T
    farthest, positive = distances.masked_fill(~(same & other), -1).max(dim=1)
    nearest, negative = distances.masked_fill(same, 9).min(dim=1)
    # Detached: otherwise the weights would silence this term by falling to zero.
    trust, rows = weights.detach().mean(dim=2), torch.arange(len(q), device=r.device)
    triplet = (trust[rows, positive] * (1 - trust[rows, negative]) * (farthest - nearest + MARGIN).relu()).mean()
    out = tensors["out.weight"]
    return (
        contrastive,
        triplet,
        torch.linalg.norm(out.T @ out - torch.eye(WIDTH, device=r.device)),
        trust[same & other].mean(),
    )


def finished(tensors: Tensors) -> Learned:
    """Zero the smallest tenth of the head's singular values."""
    arrays = {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
    left, values, right = np.linalg.svd(arrays["out.weight"], full_matrices=False)
    values[-(WIDTH // 10) :] = 0
    return Learned(arrays | {"out.weight": left * values @ right})


def fit(
    references: References,
    spoilt: References,
    settings: Settings,
    checkpoint: Path | None = None,
    report: Callable[[int, float, Tensors], None] = lambda *_: None,
) -> Learned:
    """`spoilt` are degraded copies of references; they are weighed, but never queries."""
    tensors = {
        name: torch.tensor(value, device=settings.device, requires_grad=True)
        for name, value in start(references, settings.seed).items()
    }
    both = references + spoilt
    descriptors, side, places = (
        torch.from_numpy(array).to(settings.device) for array in (both.descriptors, both.side_inputs, both.places)
    )
    names, counts = np.unique(references.places, return_counts=True)
    groups = [np.flatnonzero(both.places == place) for place in names[counts >= 2]]

    def loss_of(random: np.random.Generator) -> Tensor:
        batch = draw_batch(groups, random)
        queries = random.permutation(np.flatnonzero(batch < len(references)))[:WEIGHED_QUERIES]
        noise = random.normal(0, QUERY_NOISE / WIDTH**0.5, (len(queries), WIDTH)).astype(np.float32)
        contrastive, triplet, orthogonality, weight = losses(
            tensors,
            descriptors[batch],
            side[batch],
            places[batch],
            *(torch.from_numpy(array).to(settings.device) for array in (queries, noise)),
        )
        if not weight > COLLAPSED:
            raise ModelError("the reference weights have collapsed; try another --seed, or fewer --steps")
        return contrastive + 0.5 * triplet + 0.01 * orthogonality

    data = hashlib.sha256(references.descriptors.tobytes() + references.places.tobytes()).hexdigest()
    job = f"{settings.steps} {settings.seed} {data}"
    for step, loss in optimise(tensors, loss_of, settings.steps, settings.seed, checkpoint, job):
        report(step, loss, tensors)
    return finished(tensors)


def train(
    references: References,
    spoilt: References,
    described_by: str,
    settings: Settings,
    checkpoints: tuple[Path, Path],
    report: Callable[[int, str], None],
) -> Fitted:
    """Fit once without some references, to validate on them, and then with all. `spoilt` parallels `references`."""
    held = held_out(references, settings.seed)
    known, queries = references[~held], references[held]

    def show_validation(step: int, loss: float, tensors: Tensors) -> None:
        seen = validate(finished(tensors), known, queries) if step % VALIDATE_STEPS == 0 else None
        report(
            step,
            f"step {step}: loss {loss:.3f}, validation recall@1 {1 - seen.errors / seen.queries:.1%}" if seen else "",
        )

    validation = validate(fit(known, spoilt[~held], settings, checkpoints[0], show_validation), known, queries)
    model = fit(references, spoilt, settings, checkpoints[1], lambda step, *_: report(settings.steps + step, ""))
    return Fitted(model, described_by, np.unique(references.places), validation)

"""Ways to score a place from its references: their mean, DisPlace in closed form, and DisPlace learned."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from displace_ros.errors import ModelError

WIDTH = 64
KEPT_WEIGHTS, LEAST_WEIGHT = 32, 0.1
DYNAMIC_GAIN = 0.1
"""At full gain the weights learn to pick whichever values flatter the query, for every place alike."""
BASE_SHARE = 0.3
"""Added to every weight, so that a dimension for which no reference is trusted falls back on their mean."""
Array = Any
"""NumPy's when the nodes score, torch's in training; `xp` is its module."""


@dataclass(frozen=True)
class References:
    """Parallel arrays, one entry a reference."""

    descriptors: np.ndarray
    places: np.ndarray
    quality: np.ndarray
    occlusion: np.ndarray
    """A byte whose bits are kinds of occluder; 0 is none, or unknown."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, chosen: np.ndarray) -> "References":
        return References(self.descriptors[chosen], self.places[chosen], self.quality[chosen], self.occlusion[chosen])

    def __add__(self, other: "References") -> "References":
        return References(
            *(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def side_inputs(self) -> np.ndarray:
        return np.hstack([self.quality, np.unpackbits(self.occlusion.astype(np.uint8)[:, None], axis=1)]).astype(
            np.float32
        )


def unit(vectors: Array) -> Array:
    return vectors / ((vectors * vectors).sum(axis=-1, keepdims=True) + 1e-12) ** 0.5


def _layer(tensors: Mapping[str, Array], name: str, x: Array) -> Array:
    return x @ tensors[f"{name}.weight"] + tensors[f"{name}.bias"]


def head(tensors: Mapping[str, Array], descriptors: Array) -> Array:
    return unit(_layer(tensors, "out", _layer(tensors, "hidden", descriptors).clip(min=0)))


def reference_weights(tensors: Mapping[str, Array], q: Array, r: Array, side: Array, xp: Any) -> Array:
    """One weight from 0 to 1 for each dimension of each reference. `q` broadcasts against `r`."""
    q, r = q + 0 * r, r + 0 * q
    x = WIDTH**0.5 * xp.concatenate([q, r, abs(q - r), WIDTH**0.5 * q * r], axis=-1)
    dynamic = _layer(tensors, "weigh3", _layer(tensors, "weigh2", _layer(tensors, "weigh1", x).clip(min=0)).clip(min=0))
    template = _layer(tensors, "side2", _layer(tensors, "side1", side).clip(min=0))
    weights = 0.5 + 0.5 * xp.tanh(DYNAMIC_GAIN * dynamic + template)
    least = xp.quantile(weights, 1 - KEPT_WEIGHTS / WIDTH, axis=-1, keepdims=True).clip(min=LEAST_WEIGHT)
    return weights * (weights >= least)


def place_scores(q: Array, r: Array, weights: Array, members: Array) -> Array:
    """The cosine to each place's weighted mean, so that many visits win nothing. `members` is places x references."""
    shares = weights + BASE_SHARE
    return (unit(members @ (shares * r) / (members @ shares)) * q).sum(axis=-1)


@dataclass(frozen=True)
class Validation:
    """Recall@1 errors on references that were held out of the fit."""

    queries: int
    errors: int
    errors_without: int

    @property
    def passed(self) -> bool:
        return self.errors <= self.errors_without

    def __str__(self) -> str:
        return f"{self.errors} errors on {self.queries} held-out pictures, against {self.errors_without} with no model"


class Mean:
    """A place is the mean of its references. The other models first project them."""

    def __init__(self, tensors: dict[str, np.ndarray] | None = None) -> None:
        self.tensors = tensors or {}

    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        return descriptors


class ClosedForm(Mean):
    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        return np.asarray(_layer(self.tensors, "projection", descriptors))


class Learned(Mean):
    def embed(self, descriptors: np.ndarray) -> np.ndarray:
        return np.asarray(head(self.tensors, descriptors))

    def rescore(self, query: np.ndarray, places: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Score places, each given as its embedded references and their side inputs."""
        r, side = map(np.concatenate, zip(*places, strict=True))
        members = np.repeat(np.eye(len(places), dtype=np.float32), [len(place[0]) for place in places], axis=1)
        return np.asarray(place_scores(query, r, reference_weights(self.tensors, query, r, side, np), members))


@dataclass(frozen=True)
class Fitted:
    """A model, with what is needed to decide whether to use it."""

    model: Mean
    described_by: str
    places: np.ndarray
    """Those that the fit saw."""
    validation: Validation

    def to_bytes(self) -> bytes:
        about = json.dumps(
            {
                "format": 1,
                "kind": type(self.model).__name__,
                "described_by": self.described_by,
                "validation": asdict(self.validation),
            }
        )
        tensors = {name: np.ascontiguousarray(tensor) for name, tensor in self.model.tensors.items()}
        return save({**tensors, "places": self.places, "about": np.frombuffer(about.encode(), np.uint8)})

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Fitted":
        try:
            tensors = load(data)
            about, places = json.loads(tensors.pop("about").tobytes()), tensors.pop("places")
            if about["format"] > 1:
                raise ModelError(f"{name} has the newer format {about['format']}; upgrade displace_ros")
            model = {"ClosedForm": ClosedForm, "Learned": Learned}[about["kind"]](tensors)
            return cls(model, about["described_by"], places, Validation(**about["validation"]))
        except (SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"{name} is not a model from `displace train displace`") from error

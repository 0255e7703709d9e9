"""The references and queries on which benchmarks/places.py scores places."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from common import data_folder

# isort: split
import cv2
import numpy as np
import timm
import torch
from remembering import CACHE, Remembering

from displace_ros.describe.describer import Describer, Description
from displace_ros.describe.weights import find_weights
from displace_ros.evaluation.drives import visit
from displace_ros.inputs.folders import Folder
from displace_ros.inputs.quality import quality_features
from displace_ros.inputs.thumbnail import Thumbnail
from displace_ros.keyframe import Keyframe
from displace_ros.maps.editor import STEPS_BETWEEN
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.retrieve.place_models import References, unit
from displace_ros.training.degrade import degrade
from displace_ros.training.vocabulary import fit_vocabulary
from displace_ros.verifier import GeometricVerifier

WALKS = ("night_right", "day_left", "day_right")


class ResNet(Remembering):
    """The setting in which learned DisPlace was described: ResNet-50, 256x256, pooled to 2048 values."""

    def __init__(self) -> None:
        self.model_id = "resnet50.a1_in1k"
        self._network = timm.create_model(self.model_id, pretrained=True, num_classes=0).eval()

    @torch.no_grad()
    def describe_anew(self, image: np.ndarray) -> Description:
        rgb = cv2.cvtColor(cv2.resize(image, (256, 256), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB) / 255
        pixels = torch.from_numpy((rgb - timm.data.IMAGENET_DEFAULT_MEAN) / timm.data.IMAGENET_DEFAULT_STD).float()
        return Description(unit(self._network(pixels.permute(2, 0, 1)[None])[0].numpy()), np.empty(0))


@dataclass(frozen=True)
class Pictures:
    """`spots` say where each was taken; a retrieved place is right if its first picture is within `tolerance`."""

    sessions: list[list[np.ndarray]]
    spots: np.ndarray
    queries: list[np.ndarray]
    query_spots: np.ndarray
    tolerance: float
    kept: np.ndarray | None = None
    places: np.ndarray | None = None

    def chosen(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The references' pictures, spots and places. Supplied places are the spots, rounded."""
        images = [image for session in self.sessions for image in session]
        kept = np.arange(len(images)) if self.kept is None else self.kept
        places = STEPS_BETWEEN * np.rint(self.spots).astype(np.int64) if self.places is None else self.places
        return [images[index] for index in kept], self.spots[kept], places

    def with_own_places(self, describer: Describer) -> "Pictures":
        """The references that the product keeps, in the places that its loops form."""
        verifier = GeometricVerifier()
        with closing(PlaceRecognizer(RecognizerParams(gate="none"), describer)) as recognizer:
            for session in self.sessions:
                recognizer.new_session()
                for verdict in (verifier.verify(recognizer.add(Keyframe(image))) for image in session):
                    recognizer.feed_back(verdict.query.id, Loop.of(verdict))
            catalogue = recognizer.map.catalogue
            return replace(self, kept=catalogue.ids.copy(), places=catalogue.rows["place"].copy())


def describe_all(describer: Describer, images: list[np.ndarray]) -> np.ndarray:
    return np.array([describer.describe(image).descriptor for image in images], np.float32)


def as_references(describer: Describer, pictures: list[tuple[np.ndarray, int]], places: np.ndarray) -> References:
    """From (picture, occlusion byte) pairs."""
    images = [image for image, _ in pictures]
    quality = np.array([quality_features(Thumbnail(image)) for image in images])
    return References(describe_all(describer, images), places, quality, np.array([byte for _, byte in pictures]))


def degraded(image: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
    """The same for the same picture and seed."""
    return degrade(image, np.random.default_rng([seed, int(image.sum())]))


def load(folder: Path) -> list[np.ndarray]:
    return [frame.load().image for frame in Folder(folder)]


def gardens(queries: str) -> Pictures:
    walks = {name: load(data_folder() / "gardens-point" / name) for name in WALKS[::-1]}
    spots = np.arange(200.0)
    return Pictures([walks[name] for name in walks if name != queries], np.tile(spots, 2), walks[queries], spots, 3)


def webcams() -> Pictures:
    """Each camera's first 30 pictures are references, one round a session; its last 15 are queries."""
    rounds = [list(images) for images in zip(*map(load, sorted((data_folder() / "webcams").iterdir())), strict=False)]
    spots = 100.0 * np.arange(len(rounds[0]))
    return Pictures(
        rounds[:30],
        np.tile(spots, 30),
        [image for images in rounds[30:] for image in images],
        np.tile(spots, len(rounds) - 30),
        0,
    )


def without_webcams() -> Describer:
    """The shipped vocabulary has seen the webcams."""
    path = CACHE / "camvid-head.safetensors"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_bytes(fit_vocabulary(load(data_folder() / "camvid")[::3], find_weights("")))
    return Remembering.load(model=str(path))


def rendered() -> Pictures:
    """Ten visits in varied light are references, and two more the queries."""
    visits = [[keyframe.image for keyframe in visit(number)] for number in range(12)]
    spots = [np.linspace(0, 36, len(images), endpoint=False) for images in visits]
    return Pictures(visits[:10], np.concatenate(spots[:10]), visits[10] + visits[11], np.concatenate(spots[10:]), 1.5)


SETS: dict[str, tuple[Callable[[], Pictures], Callable[[], Describer]]] = {
    **{walk: (lambda walk=walk: gardens(walk), Remembering.load) for walk in WALKS},
    "webcams": (webcams, without_webcams),
    "rendered": (rendered, Remembering.load),
}

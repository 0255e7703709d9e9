"""Recall@1, bytes a place and query time of the four ways to score places."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from common import hardware, heading, row

# isort: split
import numpy as np
from place_sets import SETS, WALKS, Pictures, ResNet, as_references, degraded, describe_all, gardens
from remembering import Remembering

from displace_ros.describe.describer import Describer
from displace_ros.retrieve.index import Index
from displace_ros.retrieve.place_models import Learned, Mean, References
from displace_ros.retrieve.places import Places
from displace_ros.training import displace
from displace_ros.training.closed_form import consolidate, fit_projection

SEEDS = (0, 1, 2)


class Trial:
    """One set, described. `spoil_with` seeds which third of the references is blurred, overexposed or covered."""

    def __init__(self, pictures: Pictures, describer: Describer, spoil_with: int | None = None) -> None:
        images, self.spots, places = pictures.chosen()
        bad = np.random.default_rng(spoil_with).permutation(len(images)) < (
            0 if spoil_with is None else len(images) / 3
        )
        stored = [degraded(image, 1) if spoil else (image, 0) for image, spoil in zip(images, bad, strict=True)]
        self.references = as_references(describer, stored, places)
        self.spoilt = as_references(describer, [degraded(image, 2) for image, _ in stored], places)
        self.queries, self.query_spots = describe_all(describer, pictures.queries), pictures.query_spots
        self._tolerance = pictures.tolerance

    def errors(self, model: Mean | None) -> tuple[int, float]:
        """Return the recall@1 errors, and the microseconds a query. With no model, the best reference wins."""
        find, start = self._finder(model), time.process_time()
        found = self.spots[[find(query) for query in self.queries]]
        return int((abs(found - self.query_spots) > self._tolerance).sum()), 1e6 * (time.process_time() - start) / len(
            found
        )

    def _finder(self, model: Mean | None) -> Callable[[np.ndarray], int]:
        if model is None:
            index, everything = Index(), np.ones(len(self.references), bool)
            for descriptor in self.references.descriptors:
                index.add(descriptor)
            return lambda query: next(iter(index.search(query, everything, 1)))
        places = Places(model, self.references)
        first = {place: index for index, place in reversed(list(enumerate(self.references.places.tolist())))}
        return lambda query: first[places.search(query, None, 1)[0]]

    def learned(self, seed: int, among: np.ndarray | None = None) -> Learned:
        among = np.ones(len(self.references), bool) if among is None else among
        return displace.fit(self.references[among], self.spoilt[among], displace.Settings(seed=seed))


def size(references: References, model: Mean | None) -> float:
    """Bytes a place of what is searched: float16 in FAISS, and the learned weights' float32 inputs."""
    each, width = len(references) / len(set(references.places)), references.descriptors.shape[1]
    if model is None:
        return 2 * width * each
    width = len(model.embed(references.descriptors[0]))
    return 2 * width + model.rescores * each * 4 * (width + references.side_inputs.shape[1])


def compare(job: tuple[str, str]) -> list[object]:
    name, variant = job
    pictures, describer = (make() for make in SETS[name])
    pictures = pictures.with_own_places(describer) if "own" in variant else pictures
    trial = Trial(pictures, ResNet() if "ResNet" in variant else describer)
    seen = np.ones(len(trial.references), bool)
    if "unseen" in variant:
        seen, unseen = trial.spots < 100, trial.query_spots >= 100
        trial.queries, trial.query_spots = trial.queries[unseen], trial.query_spots[unseen]
    fitted = consolidate(trial.references[seen], "")
    models = None, Mean(), fitted.model, trial.learned(0, seen)
    errors, micros = zip(*map(trial.errors, models), strict=True)
    costs = (
        f"{size(trial.references, model):.0f} B, {spent:.0f} µs" for model, spent in zip(models, micros, strict=True)
    )
    return [
        name,
        variant,
        *(100 - 100 * count / len(trial.queries) for count in errors),
        "yes" if fitted.validation.passed else "no",
        *costs,
    ]


def ablate(job: tuple[str, bool, int]) -> list[int]:
    walk, spoil, seed = job
    trial = Trial(gardens(walk), Remembering.load(), seed if spoil else None)
    learned = trial.learned(seed)
    uniform = Learned(learned.tensors)
    uniform.rescores = False
    models = (
        None,
        Mean(),
        fit_projection(trial.references),
        Learned(displace.start(trial.references, seed)),
        uniform,
        learned,
    )
    return [trial.errors(model)[0] for model in models]


def main() -> None:
    print(hardware())
    jobs = [(name, variant) for variant in ("supplied", "own") for name in SETS]
    jobs += [
        (walk, f"{places}, {twist}")
        for twist in ("unseen", "ResNet-50")
        for places in ("supplied", "own")
        for walk in WALKS
    ]
    names = "best", "mean", "closed form", "learned"
    with ProcessPoolExecutor() as pool:
        heading("Queries", "Places", *names, "Closed form validates", *(f"{name}: cost" for name in names))
        for cells in pool.map(compare, jobs):
            row(cells)
        heading("References", "Seed", *names[:3], "untrained", "uniform weights", "learned")
        for spoil in (False, True):
            errors = np.reshape(
                list(pool.map(ablate, [(walk, spoil, seed) for seed in SEEDS for walk in WALKS])), (3, 3, -1)
            )
            for seed, counts in zip(SEEDS, errors.sum(axis=1).tolist(), strict=True):
                row(["a third degraded" if spoil else "clean", seed, *counts])


if __name__ == "__main__":
    main()

"""The level above the references: one vector a place, in FAISS."""

import numpy as np

from displace_ros.retrieve.index import Index
from displace_ros.retrieve.place_models import Learned, Mean, References, unit

RERANKED = 50


class Places:
    def __init__(self, model: Mean, references: References | None = None) -> None:
        self._model, self._index = model, Index()
        self._rescore = model.rescore if isinstance(model, Learned) else None
        self._order: list[int] = []
        self._members: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        if references:
            by_place = np.argsort(references.places, kind="stable")
            places, starts = np.unique(references.places[by_place], return_index=True)
            for place, rows in zip(places.tolist(), np.split(by_place, starts[1:]), strict=True):
                self._add(place, references[rows])

    def update(self, place: int, references: References) -> None:
        """Give a place these references; with none it is gone. Nothing is trained."""
        if place in self._members:
            self._index.remove(row := self._order.index(place))
            del self._order[row], self._members[place]
        if references:
            self._add(place, references)

    def _add(self, place: int, references: References) -> None:
        embedded = self._model.embed(references.descriptors)
        self._index.add(unit(embedded.mean(axis=0)))
        self._order.append(place)
        kept = np.s_[: len(embedded) if self._rescore else 0]
        self._members[place] = embedded[kept].copy(), references.side_inputs[kept]

    def search(self, descriptor: np.ndarray, among: np.ndarray | None, count: int) -> list[int]:
        """Return the best of the places `among`, or of all, best first."""
        query = unit(self._model.embed(descriptor.astype(np.float32)))
        allowed = np.ones(len(self._order), bool) if among is None else np.isin(self._order, among)
        found = [
            self._order[row]
            for row in self._index.search(query, allowed, max(count, RERANKED) if self._rescore else count)
        ]
        if found and self._rescore:
            scores = self._rescore(query, [self._members[place] for place in found])
            found = [found[index] for index in np.argsort(-scores, kind="stable")]
        return found[:count]

"""The map's search by words. Each reference keeps its words in the file; the inverted index is built from them."""

from pathlib import Path

import numpy as np

from displace_ros.errors import ModelError
from displace_ros.maps.map_file import MapFile
from displace_ros.retrieve.catalogue import Catalogue
from displace_ros.retrieve.ranking import Ranking
from displace_ros.retrieve.words import SHIPPED_WORDS, InvertedIndex, Words

WINDOW = 2000
"""The index is loaded with this many references around the followed one, and grows to twice that. The gate only
continues a track, so a large map costs it no more than a small one."""


class WordSearch:
    def __init__(self, file: MapFile, catalogue: Catalogue, words_file: str = "") -> None:
        self._file, self._catalogue, stored = file, catalogue, file.fitted("words")
        path = Path(words_file).expanduser() if words_file else SHIPPED_WORDS
        if not path.is_file():
            raise ModelError(f"no words_file at {path}; `displace train words` fits one")
        self._words, self._stored = Words.from_bytes(path.read_bytes(), str(path)), stored is not None
        if stored:
            asked, self._words = self._words, Words.from_bytes(stored, f"the words in {file.name}")
            if words_file and asked.to_bytes() != self._words.to_bytes():
                raise ModelError(
                    f"{file.name} has other words than {path}; leave words_file empty, or rebuild the map with "
                    f"`displace replay {file.name} --map NEW --out DIR -p words_file:={path}`"
                )
        self._index: InvertedIndex | None = None
        self._ids = np.zeros(0, np.int64)

    def label_for_storing(self, corners: np.ndarray) -> np.ndarray:
        """A map keeps the vocabulary of its first reference."""
        if not self._stored:
            self._file.set_fitted("words", self._words.to_bytes())
            self._stored = True
        return self._words.label(corners)

    def add(self, id_: int, corners: np.ndarray) -> None:
        if self._index is not None and len(self._ids) < 2 * WINDOW:
            self._index.add(corners["word"])
            self._ids = np.append(self._ids, id_)
        else:
            self._index = None

    def rank(self, corners: np.ndarray, followed: int) -> Ranking:
        """Rank the references, or in a large map those around the followed one, by their TF-IDF cosine."""
        ids, row = self._catalogue.ids, self._catalogue.row_of(followed)
        if self._index is None or not np.isin(ids[max(row - 20, 0) : row + 21], self._ids).all():
            start = int(np.clip(row - WINDOW // 2, 0, max(len(ids) - WINDOW, 0)))
            self._ids = ids[start : start + WINDOW].copy()
            self._index = InvertedIndex([self._file.corners(id_)[0]["word"] for id_ in self._ids.tolist()])
        rows, held = self._catalogue.find(self._ids)
        return Ranking(self._catalogue.rows[rows], self._index.similarities(self._words.label(corners)["word"])[held])

"""A bag of words: corners to words, and words to the references that have them, weighted by TF-IDF."""

from collections.abc import Sequence
from pathlib import Path

import faiss
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from displace_ros.errors import InputError, ModelError
from displace_ros.retrieve.corners import signs

SHIPPED_WORDS = Path(__file__).with_name("words.safetensors")
CENTRES = 256
WORDS = CENTRES**2
MIN_CORNERS = 40 * CENTRES
_SHAPE = 2, CENTRES, 32


class Words:
    """A word is the nearest centre of each half of a corner's bits, so 16 kB of centres give 65,536 words."""

    def __init__(self, centres: np.ndarray) -> None:
        self._centres = centres.astype(np.float32)

    @classmethod
    def fit(cls, corners: np.ndarray, seed: int = 0) -> "Words":
        if len(corners) < MIN_CORNERS:
            raise InputError(f"words need {MIN_CORNERS} corners, about 50 pictures' worth; these have {len(corners)}")
        centres = []
        for half in np.hsplit(signs(corners), 2):
            kmeans = faiss.Kmeans(half.shape[1], CENTRES, niter=15, spherical=True, seed=seed)
            kmeans.train(np.ascontiguousarray(half))
            centres.append(kmeans.centroids)
        return cls(np.rint(127 * np.array(centres)))

    @classmethod
    def from_bytes(cls, data: bytes, name: str) -> "Words":
        try:
            return cls(load(data)["words"].reshape(_SHAPE))
        except (SafetensorError, KeyError, ValueError) as error:
            raise ModelError(f"{name} is not a file from `displace train words`") from error

    def to_bytes(self) -> bytes:
        return save({"words": self._centres.astype(np.int8)})

    def label(self, corners: np.ndarray) -> np.ndarray:
        """Return the corners with their words."""
        halves = signs(corners).reshape(len(corners), 2, _SHAPE[2]).transpose(1, 0, 2)
        first, second = (halves @ self._centres.transpose(0, 2, 1)).argmax(axis=2)
        labelled = corners.copy()
        labelled["word"] = CENTRES * first + second
        return labelled


class InvertedIndex:
    """Holds up to 65,536 pictures, numbered as they were added. A word counts once a picture: a brick wall
    repeats one word a hundred times, and says no more for it."""

    def __init__(self, pictures: Sequence[np.ndarray] = ()) -> None:
        entries = [self._entries(words, number) for number, words in enumerate(pictures)]
        self._postings = np.sort(np.concatenate([np.zeros(0, np.uint32), *entries]))
        """Each is a word in the upper 16 bits and a picture in the lower, so a word's pictures lie together."""
        self._count = len(pictures)
        self._weigh()

    @staticmethod
    def _entries(words: np.ndarray, number: int) -> np.ndarray:
        return np.asarray(np.unique(words).astype(np.uint32) << 16 | number, np.uint32)

    def _weigh(self) -> None:
        words = self._postings >> 16
        self._squared_idf = np.log((self._count + 2) / (np.bincount(words, minlength=WORDS) + 1)) ** 2
        self._lengths = np.bincount(self._postings & 0xFFFF, self._squared_idf[words], self._count) ** 0.5
        self._weighed = self._count

    def add(self, words: np.ndarray) -> None:
        entries = self._entries(words, self._count)
        self._postings = np.insert(self._postings, np.searchsorted(self._postings, entries), entries)
        self._lengths = np.append(self._lengths, self._squared_idf[entries >> 16].sum() ** 0.5)
        self._count += 1
        if self._count > 1.1 * self._weighed:
            self._weigh()

    def similarities(self, words: np.ndarray) -> np.ndarray:
        """The cosine to every picture."""
        entries = self._entries(words, 0)
        starts = np.searchsorted(self._postings, entries)
        counts = np.searchsorted(self._postings, entries | np.uint32(0xFFFF), "right") - starts
        found = self._postings[np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        weights = self._squared_idf[entries >> 16]
        shared = np.bincount(found & 0xFFFF, np.repeat(weights, counts), self._count)
        return np.asarray(shared / (self._lengths * weights.sum() ** 0.5 + 1e-9))

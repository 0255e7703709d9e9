"""The keyframes that a run could compare, in order: those that its map already had, and then its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

KEYFRAME = np.dtype(
    [("own", "?"), ("id", "i8"), ("stamp_ns", "i8"), ("session", "i8"), ("travelled_m", "f8")]
    + [(axis, "f8") for axis in "xyz"]
    + [("result", "O")]
)


@dataclass(frozen=True)
class Timeline:
    """A keyframe is known by its row, because `localize` numbers its queries as the map numbers its own."""

    rows: np.ndarray
    localizing: bool
    query_frames: range
    """The numbers of the run's frames, keyframes or not."""
    reference_frames: range
    input_starts: tuple[int, ...]
    """The number of each input's first frame."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def ids(self) -> np.ndarray:
        return np.ascontiguousarray(self.rows["id"])

    @cached_property
    def first_own(self) -> int:
        return int(np.count_nonzero(~self.rows["own"]))

    @property
    def references(self) -> int:
        """The rows below this can be a match."""
        return self.first_own if self.localizing else len(self)

    @property
    def positions(self) -> np.ndarray:
        """(rows, 3), NaN where the run had none."""
        return np.column_stack([self.rows[axis] for axis in "xyz"])

    def query_rows(self, ids: np.ndarray) -> np.ndarray:
        """-1 for a frame that is no keyframe of the run."""
        return self._find(ids, self.first_own, len(self))

    def reference_rows(self, ids: np.ndarray) -> np.ndarray:
        return self._find(ids, 0, self.references)

    def _find(self, ids: np.ndarray, start: int, end: int) -> np.ndarray:
        known = np.append(self.ids[start:end], np.iinfo(np.int64).max)
        at = np.searchsorted(known, ids)
        return np.where(known[at] == ids, start + at, -1)

    @cached_property
    def traversals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, which traversal it is in, and its frame's index in that: a map's session, or an input."""
        earlier, own = self.rows[: self.first_own], self.ids[self.first_own :]
        _, firsts, sessions = np.unique(earlier["session"], return_index=True, return_inverse=True)
        inputs = np.searchsorted(self.input_starts, own, "right") - 1
        which = np.concatenate([sessions, len(firsts) + inputs])
        return which, self.ids - np.concatenate([earlier["id"][firsts], self.input_starts])[which]

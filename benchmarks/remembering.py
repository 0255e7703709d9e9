"""Keep what the networks make of each picture on disk, because many runs share pictures."""

import hashlib
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path

from displace_ros.describe.describer import Describer, Description

CACHE = user_cache_path("displace_ros") / "benchmarks"
T = TypeVar("T")


def remembered(name: str, work: Callable[[np.ndarray], T], image: np.ndarray) -> T:
    path = CACHE / hashlib.sha1(name.encode() + image.tobytes()).hexdigest()
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=CACHE, delete=False) as draft:
            pickle.dump(work(image), draft)
        Path(draft.name).replace(path)
    return pickle.loads(path.read_bytes())


class Remembering(Describer):
    def describe(self, image: np.ndarray) -> Description:
        return remembered(self.model_id, self.describe_anew, image)

    def describe_anew(self, image: np.ndarray) -> Description:
        return super().describe(image)

"""Does a fitted model recognise places better than none? Judged on the map's own revisits."""

from collections.abc import Callable

import numpy as np

from displace_ros.errors import InputError
from displace_ros.retrieve.place_models import Mean, References, Validation
from displace_ros.retrieve.places import Places

MAX_REFERENCES = 5000
"""A fit takes whole places up to this many references: its time grows with the cube."""
SAME_PLACE_STEPS = 3


def usable(place_of: np.ndarray, revisited: int, seed: int) -> np.ndarray:
    """Check that enough places have two views, and return which references to fit to."""
    places, counts = np.unique(place_of, return_counts=True)
    if (found := int((counts >= 2).sum())) < revisited:
        raise InputError(
            f"this needs {revisited} places with two references or more; "
            f"the map has {found}, among {len(places)} places"
        )
    order = np.lexsort((np.random.default_rng(seed).random(len(places)), counts < 2))
    return np.isin(place_of, places[order[np.cumsum(counts[order]) <= max(MAX_REFERENCES, counts.max())]])


def held_out(references: References, seed: int) -> np.ndarray:
    """One view of each place with three or more, and of a third of those with two."""
    random, held = np.random.default_rng(seed), np.zeros(len(references), bool)
    places, counts = np.unique(references.places, return_counts=True)
    for place in [*places[counts > 2], *random.permutation(places[counts == 2])[::3]]:
        held[random.choice(np.flatnonzero(references.places == place))] = True
    return held


def validate(model: Mean, known: References, queries: References) -> Validation:
    def errors(find: Callable[[np.ndarray], int]) -> int:
        return int(
            (abs(np.array([find(query) for query in queries.descriptors]) - queries.places) > SAME_PLACE_STEPS).sum()
        )

    places = Places(model, known)
    by_model = errors(lambda query: places.search(query, None, 1)[0])
    return Validation(len(queries), by_model, errors(lambda query: known.places[np.argmax(known.descriptors @ query)]))

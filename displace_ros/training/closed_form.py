"""DisPlace in closed form: the directions that tell places apart, and do not change between visits."""

import numpy as np
from scipy.linalg import eigh

from displace_ros.retrieve.place_models import WIDTH, ClosedForm, Fitted, References
from displace_ros.training.validation import held_out, usable, validate

MIN_REVISITED = 8
RIDGE = 4.0
"""Times the mean variance within a place. With few visits, most directions only seem never to change."""


def fit_projection(references: References) -> ClosedForm:
    """Solve B w = λ (S + εI) w, for the scatter B between places and S within them."""
    centre = references.descriptors.mean(axis=0)
    centred = (references.descriptors - centre).astype(float)
    # The solution lies in the span of the descriptors, which is smaller than their width until the map is large.
    basis = np.linalg.qr(centred.T)[0]
    points = centred @ basis
    _, member, counts = np.unique(references.places, return_inverse=True, return_counts=True)
    means = np.zeros((len(counts), points.shape[1]))
    np.add.at(means, member, points / counts[member, None])
    within = points - means[member]
    scatter = within.T @ within / len(points)
    # A trace of the total scatter fills the directions that a map of few places leaves open.
    between = (means.T @ (counts[:, None] * means) + 1e-3 * points.T @ points) / len(points)
    size = len(scatter)
    ridge = (RIDGE * np.trace(scatter) / size + 1e-9) * np.eye(size)
    leading = basis @ eigh(between, scatter + ridge, subset_by_index=(max(size - WIDTH, 0), size - 1))[1]
    weight = np.pad(leading / np.linalg.norm(leading, axis=0).mean(), ((0, 0), (0, WIDTH - leading.shape[1]))).astype(
        np.float32
    )
    return ClosedForm({"projection.weight": weight, "projection.bias": -centre @ weight})


def consolidate(references: References, described_by: str, seed: int = 0) -> Fitted:
    references = references[usable(references.places, MIN_REVISITED, seed)]
    held = held_out(references, seed)
    validation = validate(fit_projection(references[~held]), references[~held], references[held])
    return Fitted(fit_projection(references), described_by, np.unique(references.places), validation)

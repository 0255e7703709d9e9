"""Load the model that `place_scoring` asks for."""

import logging
from pathlib import Path

import numpy as np

from displace_ros.errors import ModelError
from displace_ros.maps.place_map import PlaceMap
from displace_ros.params import RecognizerParams
from displace_ros.retrieve.place_models import Fitted, Learned, Mean

log = logging.getLogger(__name__)


def choose_scoring(place_map: PlaceMap, params: RecognizerParams) -> None:
    if params.place_scoring == "mean":
        place_map.score_with(Mean())
    elif params.place_scoring != "best":
        fitted = _learned(params.place_model) if params.place_scoring == "learned" else _closed_form(place_map)
        if fitted is None:
            log.warning("scoring by best reference: the map has no projection yet; `displace map consolidate` fits one")
        elif fitted.described_by != place_map.file.model:
            raise ModelError(
                f"{params.place_model} was trained on {fitted.described_by}, not on {place_map.file.model}"
            )
        elif not fitted.validation.passed:
            log.warning("scoring by best reference: the %s model made %s", params.place_scoring, fitted.validation)
        else:
            place_map.score_with(fitted.model, np.asarray(fitted.places))


def _closed_form(place_map: PlaceMap) -> Fitted | None:
    data = place_map.file.fitted("projection")
    return Fitted.from_bytes(data, f"the projection in {place_map.file.name}") if data else None


def _learned(name: str) -> Fitted:
    if not name or not Path(name).expanduser().is_file():
        raise ModelError(
            f"place_scoring is learned, but place_model ({name!r}) is no file; see `displace train displace`"
        )
    fitted = Fitted.from_bytes(Path(name).expanduser().read_bytes(), name)
    if not isinstance(fitted.model, Learned):
        raise ModelError(f"{name} is not a model from `displace train displace`")
    return fitted

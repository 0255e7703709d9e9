"""Pictures inside a page."""

from base64 import b64encode
from dataclasses import dataclass

import cv2
import numpy as np

from displace_ros.view import NO_TOKENS, Payload, encode_picture, shrink

SHOWN_PIXELS = 80_000


@dataclass(frozen=True)
class Picture:
    uri: str
    aspect: float
    """Width over height."""

    @classmethod
    def of(cls, image: np.ndarray, lossless: bool = False) -> "Picture":
        kind, data = ("png", cv2.imencode(".png", image)[1].tobytes()) if lossless else ("jpeg", encode_picture(image))
        return cls(f"data:image/{kind};base64,{b64encode(data).decode()}", image.shape[1] / len(image))

    @classmethod
    def of_stored(cls, jpeg: bytes | None) -> "Picture | None":
        return cls.of(shrink(Payload(jpeg, NO_TOKENS).picture(), SHOWN_PIXELS)) if jpeg else None

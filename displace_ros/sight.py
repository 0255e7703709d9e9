"""What is worked out from one keyframe alone. It depends on no map, so it can be done ahead, or kept."""

from dataclasses import dataclass, field

import numpy as np

from displace_ros.camera import Camera
from displace_ros.describe.describer import Describer, Description
from displace_ros.inputs.quality import quality_features
from displace_ros.inputs.thumbnail import Thumbnail
from displace_ros.keyframe import Keyframe
from displace_ros.maps.payload import Encoded
from displace_ros.retrieve.corners import find_corners
from displace_ros.stopwatch import Stopwatch
from displace_ros.view import NO_TOKENS, Payload


@dataclass
class Sight:
    keyframe: Keyframe
    encoded: Encoded
    thumbnail: Thumbnail
    quality: np.ndarray
    corners: np.ndarray
    payload: Payload | None
    """Without tokens. None for a picture that shows nothing."""
    description: Description | None = None
    watch: Stopwatch = field(default_factory=Stopwatch)

    @classmethod
    def of(cls, keyframe: Keyframe) -> "Sight":
        watch = Stopwatch()
        with watch("encode"):
            encoded = Encoded.of(keyframe)
            thumbnail = Thumbnail(encoded.image)
            payload = encoded.payload(NO_TOKENS) if thumbnail.shows_something else None
            quality = quality_features(thumbnail)
        with watch("gate"):
            return cls(keyframe, encoded, thumbnail, quality, find_corners(encoded.image), payload, watch=watch)

    @property
    def camera(self) -> Camera | None:
        return self.encoded.camera

    def describe(self, describer: Describer) -> Description | None:
        """Run the network, unless it has run or the picture shows nothing."""
        if self.payload and self.description is None:
            with self.watch("describe"):
                self.description = describer.describe(self.encoded.image)
        return self.description

"""What the recognizer remembers of one camera in one session."""

from dataclasses import replace

import numpy as np

from displace_ros.describe.describer import Description
from displace_ros.geometry import distance_m, inverse
from displace_ros.inputs.thumbnail import STILL_SHIFT, RecentScenes, Thumbnail
from displace_ros.results import Candidate
from displace_ros.retrieve.fixed_region import SIZE, FixedRegion, mask_at
from displace_ros.retrieve.place_models import unit
from displace_ros.view import AREA_STEPS, View, spot

SAME_SCENE = 0.55
"""A step lasts while patches are this like those at the same position in its first keyframe."""


class Source:
    """Counts steps and metres, notices standing still, and learns the camera's fixed region."""

    def __init__(self, session: int, user_mask: np.ndarray | None) -> None:
        self.session, self.step, self.travelled_m = session, 0, 0.0
        self.follow: View | None = None
        """The keyframe around which the next query is likely to match."""
        self._user_mask = np.zeros(SIZE[::-1], bool) if user_mask is None else user_mask
        self._region = FixedRegion()
        self._scenes: RecentScenes[int] = RecentScenes()
        self._step_tokens: np.ndarray | None = None
        self._average: np.ndarray | None = None
        self._odom_T_last: np.ndarray | None = None
        self._ids: list[int] = []

    @property
    def fixed(self) -> np.ndarray:
        return np.asarray(self._region.mask | self._user_mask)

    def drive(self, odom_T_camera: np.ndarray | None) -> None:
        if odom_T_camera is not None:
            if self._odom_T_last is not None:
                self.travelled_m += distance_m(inverse(self._odom_T_last) @ odom_T_camera)
            self._odom_T_last = odom_T_camera

    def look(self, thumbnail: Thumbnail, tokens: np.ndarray) -> bool:
        """Take in a picture, and return whether the camera has moved."""
        earlier_step = self._scenes.find(thumbnail, STILL_SHIFT)
        if earlier_step is not None:
            self.step = earlier_step  # Whoever crossed the picture since did not move the camera.
            return False
        if self._scene_has_changed(tokens):
            self.step += 1
            self._step_tokens = tokens
            self._region.learn(thumbnail, tokens)
        self._scenes.add(thumbnail, self.step)
        return True

    def _scene_has_changed(self, tokens: np.ndarray) -> bool:
        if self._step_tokens is None or self._step_tokens.shape != tokens.shape:
            return True
        alike = (tokens.astype(np.float32) * self._step_tokens).sum(axis=2) / 127**2
        # The least changed half may be sky, floor or a bonnet.
        return bool(np.sort(alike[~mask_at(self._user_mask, *alike.shape)])[: alike.size // 2].mean() < SAME_SCENE)

    def smoothed(self, seen: Description, share: float) -> Description:
        """The same, with the moving average of the source's descriptors."""
        if share and self._average is not None:
            seen = replace(seen, descriptor=unit(share * self._average + (1 - share) * seen.descriptor))
        self._average = seen.descriptor.astype(np.float32)
        return seen

    def pursue(self, candidates: tuple[Candidate, ...]) -> None:
        """Stay with the followed stretch of the map through a weak picture, unless another clearly stands out."""

        def appeal(candidate: Candidate) -> float:
            followed = self.follow is not None and abs(candidate.view.place - self.follow.place) <= AREA_STEPS
            return candidate.standing * (2 if followed else 1)

        if candidates:
            self.follow = max(candidates, key=appeal).view

    def older(self, rows: np.ndarray, id_: int, gap: int | None) -> np.ndarray:
        """Count keyframe `id_`, and return the catalogue's rows that lie before its recent past.

        That is its last `gap` keyframes, and as many steps, up to an area's: a slow robot has not left after `gap`.
        With no gap, it is the whole session.
        """
        if gap is None:
            return np.asarray(rows["session"] != self.session)
        self._ids.append(id_)
        first_recent = self._ids[max(len(self._ids) - 1 - gap, 0)]
        recent = (rows["id"] >= first_recent) | (rows["spot"] >= spot(self.session, self.step - min(gap, AREA_STEPS)))
        return np.asarray(~(recent & (rows["session"] == self.session)))

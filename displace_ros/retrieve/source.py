"""What the recognizer remembers of one camera in one session."""

from array import array
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from displace_ros.describe.describer import Description
from displace_ros.geometry import distance_m, inverse
from displace_ros.inputs.thumbnail import STILL_SHIFT, RecentScenes, Thumbnail
from displace_ros.keyframe import Keyframe
from displace_ros.maps.feedback import LAG
from displace_ros.params import RecognizerParams
from displace_ros.results import Candidate
from displace_ros.retrieve.fixed_region import MIN_STEPS, SIZE, FixedRegion, mask_at
from displace_ros.retrieve.place_models import unit
from displace_ros.view import AREA_STEPS, View, spot

SAME_SCENE = 0.55
"""A step lasts while patches are this like those at the same position in its first keyframe."""
ROBOT_M = 5.0
"""The latest keyframes of one robot's cameras are this near each other."""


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
        self._ids, self._latest_ns, self._paths_m = array("q"), array("q"), array("d")
        self._confirmed, self._robot = -1, ("", "")
        self._companions: dict[int, tuple[Source, int]] = {}
        self.ungated = 0
        """The keyframes on a track since the gate was last sure."""
        self._glanced: deque[int] = deque(maxlen=2)

    @property
    def fixed(self) -> np.ndarray:
        return np.asarray(self._region.mask | self._user_mask)

    @property
    def on_track(self) -> bool:
        """Whether one of its last two verdicts was a loop, and it has had time to learn its fixed region."""
        return self.step >= MIN_STEPS and self.has_just_taken(self._confirmed)

    def has_just_taken(self, id_: int) -> bool:
        return id_ in self._ids[-LAG - 2 :]

    def confirm(self, id_: int) -> None:
        self._confirmed = id_

    def has_just_passed(self, view: View) -> bool:
        return view.session == self.session and self.step - view.step <= AREA_STEPS

    def may_ride_with(self, other: "Source") -> bool:
        """False if their namespaces or their odometry say that they are on two robots."""
        here, there = self._odom_T_last, other._odom_T_last
        apart = here is not None and there is not None and distance_m(inverse(here) @ there) > ROBOT_M
        return self._robot == other._robot and not apart

    def accompany(self, other: "Source") -> None:
        """A robot's other camera has always just been where this one is. One loop ties the two; more would hide
        the real ones. So for a while its latest steps count as this one's recent past."""
        self._companions[other.session] = other, len(self._ids)

    def drive(self, id_: int, keyframe: Keyframe) -> None:
        """Count a keyframe."""
        self._robot = keyframe.source.rpartition("/")[0], keyframe.odom_frame
        if (odom_T_camera := keyframe.odom_T_camera) is not None:
            if self._odom_T_last is not None:
                self.travelled_m += distance_m(inverse(self._odom_T_last) @ odom_T_camera)
            self._odom_T_last = odom_T_camera
        self._ids.append(id_)
        self._latest_ns.append(max([keyframe.stamp_ns, *self._latest_ns[-1:]]))
        self._paths_m.append(self.travelled_m)

    def look(self, thumbnail: Thumbnail, tokens: np.ndarray) -> bool:
        """Take in a picture, and return whether the camera has moved."""
        if self._is_at_rest(thumbnail):
            return False
        if self._scene_has_changed(tokens):
            self.step += 1
            self._step_tokens = tokens
            self._region.learn(thumbnail, tokens)
        self._scenes.add(thumbnail, self.step)
        return True

    def glance(self, thumbnail: Thumbnail, place: int) -> bool:
        """The same with no tokens, at a known place. The visit that it follows has counted the steps."""
        if self._is_at_rest(thumbnail):
            return False
        if self.follow is None or place not in (self.follow.place, *self._glanced):
            self.step += 1
            self._glanced.append(place)
        self._scenes.add(thumbnail, self.step)
        return True

    def _is_at_rest(self, thumbnail: Thumbnail) -> bool:
        earlier_step = self._scenes.find(thumbnail, STILL_SHIFT)
        if earlier_step is not None:
            self.step = earlier_step  # Whoever crossed the picture since did not move the camera.
        return earlier_step is not None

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

    def older(self, params: RecognizerParams) -> Callable[[np.ndarray], np.ndarray]:
        """Return what tells which of the catalogue's rows lie before the latest keyframe's recent past.

        That is its last `min_loop_gap` keyframes, and as many steps, up to an area's: a slow robot has not left
        after so many keyframes. When localizing, it is the whole session.
        """
        if params.mode != "mapping" or not self._ids:
            return lambda rows: rows["session"] != self.session
        starts = [max(len(self._ids) - 1 - params.min_loop_gap, 0)]
        if params.min_loop_gap_s:
            starts.append(bisect_left(self._latest_ns, self._latest_ns[-1] - round(1e9 * params.min_loop_gap_s)))
        if params.min_loop_gap_m and self._odom_T_last is not None:
            starts.append(bisect_left(self._paths_m, self.travelled_m - params.min_loop_gap_m))
        first_id, steps = self._ids[min(starts)], min(params.min_loop_gap, AREA_STEPS)
        recent = [self, *(other for other, since in self._companions.values() if since > starts[0])]
        spans = [(spot(one.session, one.step - steps), one.session) for one in recent]

        def older(rows: np.ndarray) -> np.ndarray:
            barred = (rows["session"] == self.session) & (rows["id"] >= first_id)
            for first_spot, session in spans:
                barred |= (rows["session"] == session) & (rows["spot"] >= first_spot)
            return np.asarray(~barred)

        return older

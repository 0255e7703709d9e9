"""Read a recording once, and then run the two stages over it as often as asked."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from operator import methodcaller
from pathlib import Path

import numpy as np

from displace_ros.describe.describer import Describer
from displace_ros.errors import InputError
from displace_ros.evaluation.run_setup import Setup
from displace_ros.evaluation.tuning import memos
from displace_ros.evaluation.tuning.cache import Cache, digest, files_digest
from displace_ros.keyframe import Keyframe
from displace_ros.params import VerifierParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.replay import replay
from displace_ros.results import Candidates, Loop
from displace_ros.sight import Sight
from displace_ros.trajectory import Trajectory
from displace_ros.verifier import GeometricVerifier
from displace_ros.view import View

_NO_PIXELS = np.zeros((0, 0), np.uint8)
_Step = Sight | Callable[[PlaceRecognizer], object]


class _Tape(PlaceRecognizer):
    """Stands in for the recognizer in a replay, and notes what it is told."""

    def __init__(self, setup: Setup, describer: Describer, cache: Cache) -> None:
        super().__init__(setup.recognizer, describer)
        self._cache = cache
        self.steps: list[_Step] = []
        self.ids: list[int] = []

    def add(self, keyframe: Keyframe | Sight) -> Candidates:
        sight = keyframe if isinstance(keyframe, Sight) else Sight.of(keyframe)
        sight.describe(self.describer)  # Under another setting, the gate may not spare it.
        bare = replace(sight.keyframe, image=_NO_PIXELS, depth_m=None, stereo=None, landmarks=None)
        thumbnail = memos.RememberingThumbnail(self._cache, sight.thumbnail)
        self.steps.append(
            replace(sight, keyframe=bare, encoded=replace(sight.encoded, image=_NO_PIXELS), thumbnail=thumbnail)
        )
        self.ids.append(self.next_id)
        self.next_id += 1
        return Candidates(View(self.ids[-1], session=0, step=0, place=0))

    def skip(self) -> None:
        super().skip()
        self.steps.append(PlaceRecognizer.skip)

    def new_session(self, name: str = "", source: str = "") -> None:
        self.steps.append(methodcaller("new_session", name, source))

    def follow(self, host_T_camera: Trajectory, source: str = "") -> None:
        self.steps.append(methodcaller("follow", host_T_camera, source))


class Trials:
    def __init__(
        self,
        setup: Setup,
        keyframe_ids: Sequence[int],
        cache: Cache,
        outputs: Sequence[Path] = (),
        advance: Callable[..., object] = lambda *_: None,
    ) -> None:
        """`outputs` are files that may lie among the inputs, and are none of them. `advance` moves a progress bar."""
        if setup.recognizer.mode == "mapping":  # A trial's map lives in memory.
            setup = replace(setup, recognizer=setup.recognizer.model_copy(update={"map_file": ""}))
        self._setup, self._keyframe_ids, self._cache, self._advance = setup, list(keyframe_ids), cache, advance
        params = setup.recognizer
        fixed = {name: value for name, value in params if not params.is_live(name) and name != "gate"}
        self._salt = digest(fixed, files_digest(setup.files, outputs))

    def loops(self, params: VerifierParams) -> np.ndarray:
        """Return (query, match, score) of each loop that a replay with these parameters accepts."""
        key = digest(self._salt, "trial", self._setup.recognizer.model_dump(), params.model_dump())
        return self._cache.numbers(key, lambda: self.rerun(params)).reshape(-1, 3)

    def rerun(self, params: VerifierParams) -> np.ndarray:
        tape, loops = self._tape, []
        verifier = GeometricVerifier(params, pairs=memos.RememberingPairs(self._cache, self._salt))
        reranker = memos.RememberingReranker(self._cache, self._salt)
        with closing(PlaceRecognizer(self._setup.recognizer, tape.describer, reranker)) as recognizer:
            recognizer.repeatable = True
            for step in tape.steps:
                if not isinstance(step, Sight):
                    step(recognizer)
                    continue
                verdict = verifier.verify(recognizer.add(step))
                recognizer.feed_back(verdict.query.id, loop := Loop.of(verdict))
                self._advance(recognizer.next_id)
                loops += [(loop.query, loop.match, loop.score)] if loop else []
        return np.array(loops, float).reshape(-1, 3)

    @cached_property
    def _tape(self) -> _Tape:
        recordings, supplied = self._setup.open()
        describer = memos.RememberingDescriber(Describer.from_params(self._setup.recognizer), self._cache, self._salt)
        with closing(_Tape(self._setup, describer, self._cache)) as tape:
            for _ in replay(recordings, tape, GeometricVerifier(), supplied, self._advance):
                pass
        if tape.ids != self._keyframe_ids:
            raise InputError("the recording now gives other keyframes than in the run; replay it with these settings")
        return tape

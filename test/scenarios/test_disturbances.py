"""What is in the picture but is not the place."""

from contextlib import closing
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest

from displace_ros.evaluation import textures
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, block, route
from displace_ros.inputs.frames import Frame
from displace_ros.intake import Intake
from displace_ros.keyframe import Keyframe
from displace_ros.results import Reason
from displace_ros.verifier import GeometricVerifier
from support import SMALL, WAYPOINTS, bare, feed, lap, loops, recall, recognizer, run

PATTERN = cv2.resize(textures.mural(5, 4, 3), (320, 240), interpolation=cv2.INTER_AREA)


def rim(image, _):
    inside = cv2.circle(np.zeros((240, 320), np.uint8), (160, 120), 135, 1, -1)
    return np.where(inside[..., None], image, PATTERN // 2)


def bonnet(image, _):
    return np.vstack([image[:165], PATTERN[165:]])


def clock(image, index):
    marked = cv2.rectangle(image.copy(), (0, 0), (320, 32), (0, 0, 0), -1)
    return cv2.putText(
        marked, f"CAM1 2027-01-02 10:{index // 60:02}:{index % 60:02}", (2, 23), 0, 0.65, (255, 255, 255), 2
    )


def overlaid(keyframes, overlay):
    return [Keyframe(overlay(keyframe.image, index), keyframe.stamp_ns) for index, keyframe in enumerate(keyframes)]


@pytest.mark.parametrize("overlay", [rim, bonnet, clock])
def test_what_is_fixed_to_the_camera_neither_makes_loops_nor_hides_them(overlay):
    first, second = lap(), lap(1.0, 0.3, DUSK, 1000)[:25]
    elsewhere = list(drive(block(1)[0], route(WAYPOINTS, 1.0)[:25], camera=SMALL))
    verdicts = run(*(overlaid(session, overlay) for session in (first, second, elsewhere)))
    assert loops(verdicts[-len(elsewhere) :]) == []
    assert recall(verdicts[: -len(elsewhere)], [*first, *second], len(first)) >= 0.85


def test_a_users_mask_works_from_the_first_frame(tmp_path):
    def trailer(image, _):
        return np.hstack([image[:, :100], PATTERN[:, 100:]])

    mask = np.full((480, 640), 255, np.uint8)
    mask[:, 200:] = 0
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    here, elsewhere = overlaid(lap()[:3], trailer), overlaid(lap()[20:23], trailer)
    assert loops(run(here, elsewhere)), "three frames cannot show that most of the picture is fixed"
    assert loops(run(here, elsewhere, mask_file=str(tmp_path / "mask.png"))) == []
    assert loops(run(here, overlaid(lap(1.0, 0.1)[:3], trailer), mask_file=str(tmp_path / "mask.png")))


def test_pictures_of_nothing_match_nothing_and_spoil_nothing():
    random = np.random.default_rng(0)
    covered = cv2.resize(random.uniform(5, 40, (3, 3, 3)), (320, 240), interpolation=cv2.INTER_CUBIC)
    nothing = [
        np.zeros((240, 320, 3), np.uint8),
        np.full((240, 320, 3), 255, np.uint8),
        cv2.GaussianBlur(lap()[10].image, (0, 0), 6),
        random.integers(0, 256, (240, 320, 3), np.uint8),
        np.clip(covered + random.normal(0, 3, covered.shape), 0, 255).astype(np.uint8),
    ]

    def spoilt(keyframes):
        return [*keyframes[:10], *(replace(keyframes[10], image=image) for image in nothing), *keyframes[10:]]

    first, second = spoilt(lap()), spoilt(lap(1.0, 0.3, DUSK, 1000))
    verdicts = run(bare(first), bare(second))
    for start in (10, len(first) + 10):
        assert {verdict.reason for verdict in verdicts[start : start + 5]} == {Reason.UNUSABLE}
    assert recall(verdicts, [*first, *second], len(first) + 15) >= 0.95


def parked(keyframe, seconds, hertz):
    """People of all sizes cross the picture, some so near that they hide most of it."""
    random, noise = np.random.default_rng(1), np.random.default_rng(2).normal(0, 2, (7, 240, 320, 3))
    for index in range(seconds * hertz):
        image, moment = keyframe.image.copy(), index % (8 * hertz) / hertz
        if moment == 0:
            width, coat = int(random.choice([30, 50, 80, 220])), textures.mural(index, 3, 3)[:240]
        if 3 <= moment < 6:
            left = int((moment - 3) / 3 * (320 + width)) - width
            start, end = max(left, 0), min(left + width, 320)
            image[30:, start:end] = coat[30:, start - left : end - left]
        image = np.clip(image + noise[index % 7], 0, 255).astype(np.uint8)
        yield replace(keyframe, image=image, stamp_ns=keyframe.stamp_ns + (index + 1) * 10**9 // hertz)


@pytest.mark.parametrize("with_odometry", [False, True])
def test_ten_minutes_parked_add_nothing(with_odometry):
    arriving = lap()[:35] if with_odometry else bare(lap()[:35])
    with closing(recognizer()) as places:
        intake, verifier = Intake(places, "parked"), GeometricVerifier()

        def offer(keyframes):
            found = (intake.offer(Frame(one.stamp_ns, partial(replace, one), chosen=False)) for one in keyframes)
            return [verifier.verify(candidates) for candidates in found if candidates]

        offer(arriving)
        before = len(list(places.map.file.keyframes()))
        assert loops(offer(parked(arriving[-1], 600, 3))) == []
        assert len(list(places.map.file.keyframes())) - before <= 1
        leaving = [replace(one, stamp_ns=one.stamp_ns + 601 * 10**9) for one in lap()[35:]]
        assert len(offer(leaving if with_odometry else bare(leaving))) >= 5


def test_a_host_that_sends_keyframes_while_parked_gets_no_loops_and_few_references():
    with closing(recognizer()) as places:
        feed(places, bare(lap()[:35]))
        assert loops(feed(places, parked(bare(lap())[34], 100, 1))) == []
        assert len(places.map.catalogue.rows) <= 35 + 12

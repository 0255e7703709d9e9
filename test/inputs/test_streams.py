"""What real drivers send, and what goes wrong with them, costs at most the thing that was wrong."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.errors import FrameError
from displace_ros.inputs.feed import Feed
from displace_ros.inputs.pairing import Topic
from displace_ros.inputs.picker import Picker
from displace_ros.inputs.transforms import Transforms
from displace_ros.params import RecognizerParams
from streams import DOT, MS, frames, pose
from support import SMALL, camera_info, image, lap, odometry

PICTURE = np.zeros((240, 320), np.uint8)
INFO = camera_info(SMALL)


def in_order(*pairs):
    return frames([(index, *pair) for index, pair in enumerate(pairs)], stamps=[])


def picture(ms, pixels=PICTURE):
    return Topic.IMAGE, image(pixels, "mono8", ms * MS)


def odom(ms, x):
    return Topic.ODOM, odometry(pose(x), ms * MS)


def depth(ms):
    return Topic.DEPTH, image(np.full((3, 4), ms, np.uint16), "16UC1", ms * MS)


def xs(found):
    poses = (frame.load().odom_T_camera for frame in found)
    return [None if one is None else round(one[0, 3], 6) for one in poses]


def epochs(found):
    """Numbered from 0, without gaps."""
    return np.unique([frame.epoch for frame in found], return_inverse=True)[1].tolist()


def test_camera_info_counts_from_when_it_comes():
    found = in_order(picture(1000), picture(1100), (Topic.CAMERA_INFO, INFO), picture(1200), picture(99_000))
    assert [frame.load().camera for frame in found] == [None, None, SMALL, SMALL]


@pytest.mark.parametrize(
    ("info", "said"),
    [
        (replace(INFO, k=np.zeros(9), p=np.zeros(12), width=0, height=0), "all zeros"),
        (replace(INFO, k=np.full(9, np.nan)), "camera matrix"),
        (camera_info(SMALL.resized(640, 360)), "is for 640x360, but the picture is 320x240"),
        (replace(camera_info(SMALL.resized(640, 480)), width=320, height=240), "another size than 320x240"),
        (replace(camera_info(SMALL.resized(160, 120)), width=0, height=0), "another size than 320x240"),
    ],
)
def test_a_camera_info_that_cannot_be_the_pictures_is_named_once_and_left_out(info, said, caplog):
    found = in_order((Topic.CAMERA_INFO, info), picture(1000), picture(1100))
    assert [frame.load().camera for frame in found] == [None, None] and caplog.text.count(said) == 1


def test_a_camera_info_with_no_size_and_no_p_is_the_pictures():
    fisheye = replace(SMALL, model="equidistant", distortion=(0.1, 0, 0, 0))
    info = replace(camera_info(fisheye), width=0, height=0, p=np.zeros(12))
    assert in_order((Topic.CAMERA_INFO, info), picture(1000))[0].load().camera == fisheye


def test_intrinsics_follow_a_change_of_resolution():
    wide = replace(SMALL, width=424, cx=211.5)
    found = in_order(
        *[(Topic.CAMERA_INFO, INFO), picture(1000), picture(1100, PICTURE[::2, ::2])],
        *[picture(1200, np.zeros((240, 424), np.uint8)), (Topic.CAMERA_INFO, camera_info(wide, 1300 * MS))],
        picture(1300, np.zeros((240, 424), np.uint8)),
    )
    assert [frame.load().camera for frame in found] == [SMALL, SMALL.resized(160, 120), None, wide]


def test_a_change_of_resolution_makes_no_keyframe_of_a_parked_camera():
    picker, params, first = Picker(), RecognizerParams(), replace(lap()[3], odom_T_camera=None)
    smaller = replace(first, image=cv2.resize(first.image, (160, 120), interpolation=cv2.INTER_AREA))
    assert [picker.picks(keyframe, params) for keyframe in (first, smaller)] == [True, False]


@given(st.integers(-100, 100), st.integers(-100, 90), st.integers(-30, 30))
def test_pairing_does_not_depend_on_which_topic_is_late(depth_late_ms, odometry_late_ms, depth_off_ms):
    stamps = range(1000, 3000, 100)
    arrivals = [(ms + depth_late_ms - 1, *depth(ms + depth_off_ms)) for ms in stamps]
    arrivals += [(ms + odometry_late_ms, *odom(ms, ms / 1000)) for ms in range(903, 3100, 20)]
    found = frames(arrivals + [(ms, *picture(ms)) for ms in stamps], stamps=[])
    assert [round(1000 * frame.load().depth_m[0, 0]) for frame in found] == [ms + depth_off_ms for ms in stamps]
    assert xs(found) == [ms / 1000 for ms in stamps] and not any(epochs(found))


def test_depth_that_stops_is_not_reused_nor_waited_for_long():
    feed, found, delays = Feed(RecognizerParams(), "image", Transforms()), [], []
    for count, ms in enumerate(range(1000, 7000, 100), 1):
        found += (feed.push(*depth(ms)) if ms < 2000 else []) + feed.push(*picture(ms))
        delays.append(count - len(found))
    assert [frame.load().depth_m is not None for frame in found] == [True] * 10 + [False] * 50
    assert max(delays) <= 4 and delays[-1] == 0


def test_a_slow_cameras_companions_are_waited_for():
    found = in_order(*(pair for ms in range(5000, 30_000, 5000) for pair in (picture(ms), depth(ms), odom(ms, 1))))
    assert [frame.load().depth_m is not None for frame in found] == [True] * 5 and xs(found) == [1] * 5


def test_truncated_pixels_cost_one_picture_or_one_depth(caplog):
    def cut(pair):
        return pair[0], replace(pair[1], data=pair[1].data[:-1])

    bad, no_depth, whole = in_order(cut(picture(1000)), cut(depth(1100)), picture(1100), depth(1200), picture(1200))
    with pytest.raises(FrameError, match="truncated"):
        bad.load()
    assert no_depth.load().depth_m is None and whole.load().depth_m is not None
    assert "without depth: pixel data is truncated" in caplog.text


@pytest.mark.parametrize(
    "stamps", [[0, 0, 0, 0], [5000, 5000, 5000, 5100], [5000, 5200, 5100, 5300], [5000, 0, 5100, 5200]], ids=str
)
def test_stamps_that_are_zero_repeated_or_out_of_order_lose_no_picture_and_start_no_session(stamps):
    found = in_order(*(pair for ms in stamps for pair in (odom(ms, 1 + ms / 1000), picture(ms))))
    assert [frame.stamp_ns // MS for frame in found] == stamps and not any(epochs(found))
    assert xs(found) == [1 + ms / 1000 if ms or not any(stamps) else None for ms in stamps]


def test_stamps_that_do_not_advance_hold_no_keyframe_back_and_stragglers_make_none():
    picker, params = Picker(), RecognizerParams()
    assert picker.picks(replace(lap()[0], stamp_ns=5000 * MS), params)
    assert [picker.too_soon(ms * MS, params) for ms in (5000, 4950, 5050, 5200)] == [False, True, True, False]


@pytest.mark.parametrize("odometry_first", [True, False])
@pytest.mark.parametrize(
    ("stamps", "metres"),
    [
        ([10_000, 10_100, 10_200, 10_300, 10_400], [5, 5.1, 5.2, 0, 0.1]),
        ([10_000, 10_100, 10_200, 20_000, 20_100], [2, 2.1, 2.2, 0, 0.1]),
        ([10_000, 10_100, 10_200, 10_300, 10_400], [5, 5.1, 5.2, 70, 70.1]),
        ([10_000, 10_100, 10_200, 2000, 2100], [5, 5.1, 5.2, 1, 1.1]),
    ],
    ids=["odometry resets", "odometry restarts after a silence", "odometry leaps", "the bag loops"],
)
def test_a_jump_starts_one_new_session(stamps, metres, odometry_first):
    steps = ([odom(ms, x), picture(ms)][:: 1 if odometry_first else -1] for ms, x in zip(stamps, metres, strict=True))
    found = in_order(*(pair for step in steps for pair in step))
    assert epochs(found) == [0, 0, 0, 1, 1] and xs(found) == metres


def test_a_picture_from_before_a_reset_never_gets_the_new_session_and_the_old_pose():
    steps = [odom(ms, x) for ms, x in ((1000, 5), (1100, 5.1), (1200, 0), (1300, 0.1))]
    found = in_order(*steps, picture(1000), picture(1200), picture(1100), picture(1300))
    assert epochs(found) == [0, 1, 1, 1] and xs(found) == [5, 0, None, 0.1]


def test_nan_in_odometry_is_bridged_briefly_and_starts_no_session(caplog):
    arrivals = [(ms, *odom(ms, ms / 1000)) for ms in range(1000, 4001, 100)]
    for ms, _, message in arrivals:
        if ms == 1500 or 2000 < ms < 3000:
            message.pose.pose.position.y = float("nan")
    found = frames(arrivals, [1000, 1500, 2500, 3500])
    assert xs(found) == [1, 1.5, None, 3.5] and not any(epochs(found)) and caplog.text.count("NaN") == 1


def test_odometry_on_another_clock_is_named(caplog):
    found = in_order(odom(1000, 1), picture(61_000, DOT))
    assert xs(found) == [None] and "-60.0 s from the picture's" in caplog.text

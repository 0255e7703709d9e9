import struct
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.errors import FrameError
from displace_ros.inputs import messages
from support import SMALL, camera_info, header, image, make

BGR = np.full((8, 10, 3), (30, 120, 220), np.uint8)


def mosaic(pattern):
    return np.tile(np.array([BGR[0, 0, "bgr".index(colour)] for colour in pattern]).reshape(2, 2), (4, 5))


def compressed(form, data):
    return make("sensor_msgs/CompressedImage", header(0), form, np.frombuffer(data, np.uint8))


def packed_yuv(order):
    y, u, v = cv2.cvtColor(BGR, cv2.COLOR_BGR2YUV_I420).ravel()[[0, 80, 100]]
    return np.tile(np.array([{"y": y, "u": u, "v": v}[part] for part in order]).reshape(2, 2), (8, 5, 1))


PICTURES = {
    "bgr8": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
    "rgba8": cv2.cvtColor(BGR, cv2.COLOR_BGR2RGBA),
    "yuv422": packed_yuv("uyvy"),
    "yuv422_yuy2": packed_yuv("yuyv"),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


@given(st.sampled_from(sorted(PICTURES)), st.integers(0, 9))
def test_each_encoding_gives_the_colour_whatever_the_padding(encoding, padding):
    np.testing.assert_allclose(
        messages.decode_picture(image(PICTURES[encoding], encoding, padding=padding)), BGR, atol=3
    )


@given(st.booleans(), st.integers(0, 9))
def test_depth_is_in_metres_in_either_byte_order(big_endian, padding):
    for pixels, encoding in ((np.full((4, 6), 1500, np.uint16), "16UC1"), (np.full((4, 6), 1.5, np.float32), "32FC1")):
        assert (messages.decode_depth(image(pixels, encoding, padding=padding, big_endian=big_endian)) == 1.5).all()


def test_a_twelve_bit_picture_is_not_left_dark():
    ramp = np.linspace(0, 4095, 80).astype(np.uint16).reshape(8, 10)
    assert abs(messages.decode_picture(image(ramp, "mono16")).mean() - 127) < 2


def test_compressed_depth_keeps_its_precision():
    def png(value):
        return cv2.imencode(".png", np.full((4, 6), value, np.uint16))[1].tobytes()

    assert (messages.decode_depth(compressed("16UC1; compressedDepth png", bytes(12) + png(1500))) == 1.5).all()
    inverse = struct.pack("<iff", 0, 10100, -1009) + png(4041)
    np.testing.assert_allclose(messages.decode_depth(compressed("32FC1; compressedDepth", inverse)), 2.0)


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (replace(image(BGR, "bgr8"), height=9), "truncated"),
        (replace(image(BGR, "bgr8"), height=10**5, width=10**5), "64,000,000 pixels"),
        (image(BGR, "hsv8"), "'hsv8' is not supported"),
        (compressed("jpeg", cv2.imencode(".jpg", BGR)[1].tobytes()[:-6]), "cut short"),
        (compressed("h264", b"\0\0\0\1abc"), "not a JPEG"),
    ],
)
def test_a_bad_picture_is_refused_by_name(message, said):
    with pytest.raises(FrameError, match=said):
        messages.decode_picture(message)


def test_a_rectified_picture_takes_p_and_no_distortion():
    info = replace(camera_info(replace(SMALL, distortion=(0.1, 0, 0, 0, 0))), p=camera_info(replace(SMALL, fx=200.0)).p)
    picture = np.zeros((240, 320))
    assert messages.decode_camera(info, picture, rectified=True) == replace(SMALL, fx=200.0)
    assert messages.decode_camera(info, picture, rectified=False) == replace(SMALL, distortion=(0.1, 0, 0, 0, 0))
    assert messages.decode_camera(replace(info, k=np.zeros(9)), picture, rectified=False) is None


def test_a_fix_counts_only_with_a_status_and_a_covariance():
    def fix(status, kind):
        return messages.decode_fix(
            make(
                "sensor_msgs/NavSatFix",
                header(0),
                make("sensor_msgs/NavSatStatus", status, 1),
                48.0,
                2.0,
                0.0,
                9 * np.eye(3).ravel(),
                kind,
            )
        )

    assert (fix(0, 2).sigma_m, fix(-1, 2), fix(0, 0)) == (3, None, None)

import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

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


@given(st.booleans(), st.integers(0, 9))
def test_sixteen_bit_pictures_are_read_in_either_byte_order(big_endian, padding):
    for encoding, pixels in (("mono", BGR[..., 2]), ("rgb", BGR[..., ::-1]), ("bayer_grbg", mosaic("grbg"))):
        sent = image(pixels * np.uint16(290), f"{encoding}16", padding=padding, big_endian=big_endian)
        np.testing.assert_allclose(
            messages.decode_picture(sent), 255 if encoding == "mono" else BGR / 220 * 255, atol=1
        )


def test_a_twelve_bit_picture_is_not_left_dark():
    ramp = np.linspace(0, 4095, 80).astype(np.uint16).reshape(8, 10)
    assert abs(messages.decode_picture(image(ramp, "mono16")).mean() - 127) < 2


def test_compressed_depth_keeps_its_precision():
    def png(value):
        return cv2.imencode(".png", np.full((4, 6), value, np.uint16))[1].tobytes()

    assert (messages.decode_depth(compressed("16UC1; compressedDepth png", bytes(12) + png(1500))) == 1.5).all()
    inverse = struct.pack("<iff", 0, 10100, -1009) + png(4041)
    np.testing.assert_allclose(messages.decode_depth(compressed("32FC1; compressedDepth", inverse)), 2.0)


def rvl(pixels):
    nibbles, previous = [], 0

    def put(number):
        digits = [int(digit) for digit in reversed(f"{number:o}")]
        nibbles.extend([digit | 8 for digit in digits[:-1]] + digits[-1:])

    if pixels.flat[0]:
        put(0)
    for known, run in groupby(pixels.ravel().tolist(), bool):
        put(len(run := list(run)))
        for value in run * known:
            put(2 * abs(value - previous) - (value < previous))
            previous = value
    if not pixels.flat[-1]:
        put(0)
    words = bytes.fromhex("".join(f"{nibble:x}" for nibble in nibbles) + "0" * (-len(nibbles) % 8))
    return struct.pack("<II", *pixels.shape[::-1]) + np.frombuffer(words, ">u4").astype("<u4").tobytes()


@given(arrays(np.uint16, (5, 7), elements=st.just(0) | st.integers(0, 65535)))
def test_rvl_depth_is_exact_or_refused_if_cut_short(pixels):
    form, data = "16UC1; compressedDepth rvl", bytes(12) + rvl(pixels)
    assert np.array_equal(np.rint(1000 * messages.decode_depth(compressed(form, data))), pixels)
    with suppress(FrameError):  # Or only padding was lost.
        assert np.array_equal(np.rint(1000 * messages.decode_depth(compressed(form, data[:-4]))), pixels)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_compressed_picture_keeps_its_colour_or_its_grey(suffix):
    for form, pixels in (("rgb8; compressed bgr8", BGR), ("mono8; compressed", BGR[..., 0])):
        decoded = messages.decode_picture(compressed(form, cv2.imencode(suffix, pixels)[1].tobytes()))
        np.testing.assert_allclose(decoded, pixels, atol=3)


def png_header(width, height):
    chunks = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), b"IDAT"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


@pytest.mark.parametrize(
    ("message", "said"),
    [
        (replace(image(BGR, "bgr8"), height=9), "truncated"),
        (replace(image(BGR, "bgr8"), height=10**5, width=10**5), "64,000,000 pixels"),
        (compressed("png", png_header(9000, 9000)), "64,000,000 pixels; this is 9000x9000"),
        (compressed("png", png_header(10**5, 10**5)), "64,000,000 pixels"),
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

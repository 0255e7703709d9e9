"""The decoder agrees with ROS's own, where that is installed."""

from copy import copy

import numpy as np
import pytest

from displace_ros.inputs.messages import decode_depth, decode_picture

bridge = pytest.importorskip("cv_bridge", exc_type=ImportError).CvBridge()
CHANNELS = {
    **dict.fromkeys(("mono", "bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"), 1),
    **{name: len(name) for name in ("rgb", "bgr", "rgba", "bgra")},
}


def message(encoding, dtype, channels, big_endian=False):
    """Noise over the whole range."""
    top = 60 if dtype == "f4" else np.iinfo(dtype).max
    pixels = np.random.default_rng(0).uniform(0, top, (24, 32, channels)).astype(dtype)
    pixels[:4, :4] = top
    sent = bridge.cv2_to_imgmsg(pixels.byteswap() if big_endian else pixels)
    sent.encoding, sent.is_bigendian = encoding, int(big_endian)
    return sent


def padded(sent):
    """Only for our decoder: some releases of cv_bridge ignore `step`."""
    wide = copy(sent)
    wide.data, wide.step = (
        np.pad(np.frombuffer(sent.data, np.uint8).reshape(24, -1), ((0, 0), (0, 3))).tobytes(),
        sent.step + 3,
    )
    return wide


@pytest.mark.parametrize(
    "sent",
    [
        *(
            message(f"{name}{8 * size}", f"u{size}", count, size == 2)
            for name, count in CHANNELS.items()
            for size in (1, 2)
        ),
        message("yuv422", "u1", 2),
    ],
    ids=lambda sent: sent.encoding,
)
def test_pictures(sent):
    theirs = bridge.imgmsg_to_cv2(sent, "mono8" if sent.encoding.startswith("mono") else "bgr8")
    np.testing.assert_allclose(decode_picture(padded(sent)).astype(int), theirs, atol=1)


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(("encoding", "dtype", "unit_m"), [("16UC1", "u2", 0.001), ("32FC1", "f4", 1)])
def test_depth(encoding, dtype, unit_m, big_endian):
    sent = message(encoding, dtype, 1, big_endian)
    np.testing.assert_allclose(decode_depth(padded(sent)), bridge.imgmsg_to_cv2(sent) * unit_m, rtol=1e-6)


@pytest.mark.parametrize("form", ["jpg", "png"])
def test_compressed_pictures(form):
    sent = bridge.cv2_to_compressed_imgmsg(decode_picture(message("bgr8", "u1", 3)), form)
    assert np.array_equal(decode_picture(sent), bridge.compressed_imgmsg_to_cv2(sent))

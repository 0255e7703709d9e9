"""ROS messages as arrays. They are read by field name, so rclpy's and a bag reader's both serve."""

import struct
from typing import Any

import cv2
import numpy as np
from pointcloud2 import read_points

from displace_ros.camera import Camera
from displace_ros.errors import CalibrationError, FrameError
from displace_ros.geometry import from_xyz_quaternion, is_pose
from displace_ros.inputs.pictures import check_size, decompress, to_picture
from displace_ros.inputs.rvl import decode_rvl
from displace_ros.keyframe import Fix

Message = Any

# OpenCV names a Bayer pattern by its second row's second and third pixels.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2BGR,
    "bggr": cv2.COLOR_BayerRG2BGR,
    "gbrg": cv2.COLOR_BayerGR2BGR,
    "grbg": cv2.COLOR_BayerGB2BGR,
}
_COLOURS = {
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgr": (3, None),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
}
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    **_COLOURS,
    **{f"bayer_{name}": (1, code) for name, code in _BAYER.items()},
}
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    **{f"{name}{bits}": (f"u{bits // 8}", *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)},
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", 2, cv2.COLOR_YUV2BGR_YUY2)),
    **{f"8uc{channels}": ("u1", channels, None) for channels in (1, 3, 4)},
    "nv12": ("u1", 1, cv2.COLOR_YUV2BGR_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2BGR_NV21),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
}
"""Encoding -> (sample type, channels, conversion to BGR)."""
_DEPTH_HEADER = struct.Struct("<iff")


def stamp_ns(message: Message) -> int:
    stamp = message.header.stamp
    return int(stamp.sec) * 10**9 + int(stamp.nanosec)


def frame_of(message: Message) -> str:
    return str(message.header.frame_id).lstrip("/")


def child_frame_of(message: Message) -> str:
    return str(message.child_frame_id).lstrip("/")


def encoding_of(message: Message) -> str:
    """The pixels' encoding before any compression, in lower case."""
    return str(message.encoding if hasattr(message, "encoding") else message.format).partition(";")[0].strip().lower()


def decode_picture(message: Message) -> np.ndarray:
    """An Image or CompressedImage as uint8, grey or BGR."""
    encoding = encoding_of(message)
    if hasattr(message, "encoding"):
        pixels, conversion = _raw_pixels(message), _ENCODINGS[encoding][2]
    else:  # A compressed picture comes out as BGR whatever it was, but a mosaic stays one.
        pixels = decompress(bytes(message.data))
        mosaic = encoding.startswith("bayer") and encoding in _ENCODINGS and pixels.ndim == 2
        conversion = _ENCODINGS[encoding][2] if mosaic else None
    try:
        return to_picture(pixels if conversion is None else cv2.cvtColor(pixels, conversion))
    except cv2.error as error:
        raise FrameError(f"{encoding} cannot have the size {pixels.shape[1]}x{len(pixels)}") from error


def decode_depth(message: Message) -> np.ndarray:
    """An Image or CompressedImage as float32 metres; 0 or NaN is unknown."""
    if hasattr(message, "encoding"):
        pixels = _raw_pixels(message)
    elif "compresseddepth" not in message.format.lower():
        pixels = decompress(bytes(message.data))
    else:
        data = bytes(message.data)
        pixels = (decode_rvl if "rvl" in message.format else decompress)(data[_DEPTH_HEADER.size :])
        if encoding_of(message) == "32fc1":  # Stored as a quantised inverse.
            _, scale, offset = _DEPTH_HEADER.unpack_from(data)
            pixels = np.where(pixels > 0, scale / np.maximum(pixels - np.float32(offset), 1e-6), 0).astype(np.float32)
    if pixels.ndim != 2 or pixels.dtype not in (np.uint16, np.float32):
        raise FrameError(f"depth must be 16UC1 or 32FC1, not {encoding_of(message)}")
    return pixels / np.float32(1000) if pixels.dtype == np.uint16 else pixels


def _raw_pixels(message: Message) -> np.ndarray:
    encoding, width, height, step = encoding_of(message), int(message.width), int(message.height), int(message.step)
    if encoding not in _ENCODINGS:
        raise FrameError(f"the encoding {message.encoding!r} is not supported")
    check_size(width, height)
    sample, channels, _ = _ENCODINGS[encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + sample)
    rows, row_bytes = height * 3 // 2 if encoding.startswith("nv") else height, width * channels * dtype.itemsize
    data = np.frombuffer(message.data, np.uint8)
    if step < row_bytes or len(data) < rows * step:
        raise FrameError(
            f"pixel data is truncated: {len(data)} bytes in rows of {step} for {width}x{height} {message.encoding}"
        )
    pixels = np.ascontiguousarray(data[: rows * step].reshape(rows, step)[:, :row_bytes]).view(dtype)
    return pixels.astype(sample, copy=False).reshape((rows, width, channels) if channels > 1 else (rows, width))


def _numbers(info: Message, name: str) -> list[float]:
    """ROS 1 writes CameraInfo's matrices in capitals."""
    return [float(value) for value in getattr(info, name if hasattr(info, name) else name.upper())]


def decode_camera(info: Message, image: np.ndarray, rectified: bool) -> Camera:
    """The intrinsics at the picture's size."""
    if not any(_numbers(info, "k")):
        raise CalibrationError("it is all zeros, as from a camera that is not calibrated")
    size = int(info.width) or image.shape[1], int(info.height) or len(image)
    if rectified:
        camera = Camera.from_matrix(size, _numbers(info, "p" if _numbers(info, "p")[0] else "k"))
    else:
        camera = Camera.from_matrix(size, _numbers(info, "k"), info.distortion_model, _numbers(info, "d"))
    # Where no size is stated, the principal point alone can show that K is for another one.
    reach = 0.45 if info.width else 0.2
    if max(abs(camera.cx / camera.width - 0.5), abs(camera.cy / camera.height - 0.5)) > reach:
        raise CalibrationError(
            f"its principal point ({camera.cx:.0f}, {camera.cy:.0f}) belongs to another size than {size[0]}x{size[1]}"
        )
    if info.roi.width and info.roi.height:
        camera = camera.cropped(info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height)
    return camera.for_picture(image)


def decode_baseline_m(right_info: Message) -> float:
    projection = _numbers(right_info, "p")
    return -projection[3] / projection[0] if projection[0] else 0.0


def pose_numbers(message: Message) -> tuple[float, ...]:
    """A Pose or a Transform as x y z qx qy qz qw."""
    at, turn = (
        (message.position, message.orientation)
        if hasattr(message, "position")
        else (message.translation, message.rotation)
    )
    return at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w


def decode_pose(message: Message) -> np.ndarray | None:
    """A Pose or a Transform; None if it holds NaN or no rotation."""
    numbers = pose_numbers(message)
    return from_xyz_quaternion(numbers) if is_pose(numbers) else None


def decode_fix(message: Message) -> Fix | None:
    """None without a fix, or without a covariance to weigh it by."""
    variance = max(message.position_covariance[0], message.position_covariance[4])
    known = message.status.status >= 0 and message.position_covariance_type != 0 and variance > 0
    if not known or not np.isfinite([message.latitude, message.longitude, variance]).all():
        return None
    return Fix(float(message.latitude), float(message.longitude), float(variance) ** 0.5)


def decode_points(cloud: Message) -> np.ndarray:
    """A PointCloud2 as (n, 3)."""
    try:
        points = read_points(cloud, field_names=["x", "y", "z"], skip_nans=True)
        return np.column_stack([points[axis] for axis in "xyz"]).astype(float)
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise FrameError("the landmarks' cloud is truncated, or has no x, y and z") from error

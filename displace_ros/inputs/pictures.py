"""Decode JPEG, PNG and the like, refusing what is cut short or too large."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from displace_ros.errors import FrameError

MAX_PIXELS = 64_000_000


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise FrameError(f"a picture must have 1 to {MAX_PIXELS:,} pixels; this is {width}x{height}")


def decompress(data: bytes) -> np.ndarray:
    """Return the pixels as they are stored: any depth, grey, BGR or BGRA."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP"])
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise FrameError(
            f"its {len(data)} bytes are not a JPEG, PNG, BMP, TIFF, PNM or WebP of a usable size"
        ) from error
    check_size(*header.size)
    # Some builds of OpenCV paint the missing part of a JPEG grey, without a word.
    cut_short = header.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
    image = None if cut_short else cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise FrameError(f"its {header.format} data is cut short or damaged")
    return image


def to_picture(pixels: np.ndarray) -> np.ndarray:
    """Return uint8, grey or BGR."""
    if pixels.dtype == np.uint16:  # Sensors fill 10, 12, 14 or 16 of the bits.
        pixels = cv2.convertScaleAbs(pixels, alpha=255 / max(int(pixels.max()), 255))
    if pixels.dtype != np.uint8:
        raise FrameError(f"its {pixels.dtype} pixels are not a picture")
    return cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR) if pixels.shape[2:] == (4,) else pixels


def read_pixels(path: Path) -> np.ndarray:
    try:
        return decompress(path.read_bytes())
    except OSError as error:
        raise FrameError(f"cannot read {path}: {error.strerror}") from error
    except FrameError as error:
        raise FrameError(f"cannot read {path}: {error}") from error


def read_picture(path: Path) -> np.ndarray:
    return to_picture(read_pixels(path))

"""Find and decode JPEG, PNG and the like, refusing what is cut short or too large."""

import io
import re
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from displace_ros.errors import FrameError

MAX_PIXELS = 64_000_000
MAX_BYTES = 1 << 29
"""Of a picture's file, and of a message or a chunk in a bag."""
PICTURE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".pnm", ".webp"}
_UPRIGHT = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH


def check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise FrameError(f"a picture must have 1 to {MAX_PIXELS:,} pixels; this is {width}x{height}")


def decompress(data: bytes) -> np.ndarray:
    """Return the pixels at their own depth, grey or BGR, and upright if EXIF says that they are turned."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            header = Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "BMP", "TIFF", "PPM", "WEBP"])
    except Image.DecompressionBombError as error:
        raise FrameError(f"a picture must have 1 to {MAX_PIXELS:,} pixels; this has far more") from error
    except (OSError, ValueError) as error:
        raise FrameError(f"its {len(data)} bytes are not a JPEG, PNG, BMP, TIFF, PNM or WebP") from error
    check_size(*header.size)
    # Some builds of OpenCV paint the missing part of a JPEG grey, without a word.
    cut_short = header.format == "JPEG" and data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")
    image = None if cut_short else cv2.imdecode(np.frombuffer(data, np.uint8), _UPRIGHT)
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
        if path.stat().st_size > MAX_BYTES:
            raise FrameError(f"it is larger than {MAX_BYTES >> 20} MiB")
        return decompress(path.read_bytes())
    except OSError as error:
        raise FrameError(f"cannot read {path}: {error.strerror}") from error
    except FrameError as error:
        raise FrameError(f"cannot read {path}: {error}") from error


def read_picture(path: Path) -> np.ndarray:
    return to_picture(read_pixels(path))


def files_in(folder: Path) -> list[Path]:
    """In natural order: 2.png before 10.png, in any letter case. Hidden files are left out."""

    def key(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", path.stem.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir()), key=key)


def pictures_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if path.suffix.lower() in PICTURE_SUFFIXES]

"""How values are written into the map's columns."""

import json
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import zstandard

from displace_ros.camera import Camera
from displace_ros.describe.patches import TOKEN_WIDTH
from displace_ros.retrieve.fixed_region import SIZE


def camera_text(camera: Camera | None) -> str | None:
    return None if camera is None else json.dumps(asdict(camera))


@lru_cache(maxsize=64)
def camera_from(text: str | None) -> Camera | None:
    return Camera(**json.loads(text, object_hook=_with_tuples)) if text else None


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def matrix_blob(matrix: np.ndarray | None) -> bytes | None:
    return None if matrix is None else matrix.astype("<f8").tobytes()


def matrix_from(blob: bytes, size: int = 4) -> np.ndarray:
    return np.frombuffer(blob, "<f8").reshape(size, size)


def pose_columns(a_T_b: np.ndarray | None) -> tuple[bytes | None, bytes | None]:
    """Position and rotation apart, because opening a large map reads only the first."""
    return (None, None) if a_T_b is None else (matrix_blob(a_T_b[:3, 3]), matrix_blob(a_T_b[:3, :3]))


def pose_from(position: bytes | None, rotation: bytes) -> np.ndarray | None:
    if position is None:
        return None
    a_T_b = np.eye(4)
    a_T_b[:3, 3], a_T_b[:3, :3] = np.frombuffer(position, "<f8"), matrix_from(rotation, 3)
    return a_T_b


def tokens_blob(tokens: np.ndarray) -> bytes:
    """A quarter smaller, because most values are near zero."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(tokens.tobytes())


def tokens_from(rows: int, columns: int, blob: bytes) -> np.ndarray:
    """Raises ValueError or ZstdError if they are damaged."""
    with zstandard.ZstdDecompressor().stream_reader(blob) as reader:
        return np.frombuffer(reader.read(rows * columns * TOKEN_WIDTH + 1), np.int8).reshape(rows, columns, TOKEN_WIDTH)


def mask_from(blob: bytes | None) -> np.ndarray:
    return np.unpackbits(np.frombuffer(blob or b"\0", np.uint8), count=SIZE[0] * SIZE[1]).reshape(SIZE[::-1]) > 0

"""compressedDepth's RVL format (A. D. Wilson, Fast Lossless Depth Image Compression, 2017)."""

import struct

import numpy as np

from displace_ros.errors import FrameError
from displace_ros.inputs.pictures import check_size


def decode_rvl(data: bytes) -> np.ndarray:
    """After the size come, again and again: a count of zeros, a count of other pixels, and their differences."""
    try:
        width, height = struct.unpack_from("<II", data)
        check_size(width, height)
        numbers, pixels = _numbers(data[8:]), np.zeros(width * height, np.uint16)
        is_difference, is_known = np.zeros(len(numbers), bool), np.zeros(len(pixels), bool)
        read = written = 0
        while written < len(pixels):
            zeros, others = numbers[read : read + 2].tolist()
            read, written = read + 2 + others, written + zeros + others
            is_difference[read - others : read] = is_known[written - others : written] = True
        if read > len(numbers) or written > len(pixels):
            raise ValueError
    except (IndexError, ValueError, struct.error) as error:
        raise FrameError("its RVL data is cut short or damaged") from error
    folded = numbers[is_difference]  # The lowest bit is the sign.
    pixels[is_known] = np.cumsum((folded >> 1) ^ -(folded & 1))
    return pixels.reshape(height, width)


def _numbers(data: bytes) -> np.ndarray:
    """A number is a row of nibbles: three bits each, the lowest first, and a fourth that says that more follow."""
    octets = np.frombuffer(data, "<u4").astype(">u4").view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8) + 1
    lengths = np.diff(ends, prepend=0)
    places = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
    if lengths.max() > 11:
        raise ValueError
    return np.add.reduceat((nibbles[: ends[-1]] & 7) << 3 * places, ends - lengths)

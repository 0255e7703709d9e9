"""Video files, through OpenCV's FFmpeg."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2

from displace_ros.errors import FrameError, InputError
from displace_ros.inputs.frames import Frame
from displace_ros.inputs.pictures import check_size
from displace_ros.keyframe import Keyframe

log = logging.getLogger(__name__)
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv"}
VIDEO_SUFFIXES |= {".ogv", ".h264", ".h265", ".hevc", ".mjpg", ".mjpeg"}
USUAL_FPS = 30.0


class Video:
    """A stream, from which keyframes are picked. Stamps count from its start."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = path.name, path
        with self._open() as video:
            fps = video.get(cv2.CAP_PROP_FPS)
            # Only decoding tells: a header's count may be a guess, and a trimmed clip has packets that are not shown.
            log.info("counting the pictures of %s", self.name)
            self._count = sum(1 for _ in iter(video.grab, False))
        if not self._count:
            raise InputError(f"no picture of the video {path} can be decoded")
        self._period_ns = round(1e9 / (fps if 0 < fps < 1e6 else USUAL_FPS))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Frame]:
        stamp_ns = -self._period_ns
        with self._open() as video:
            while (picture := video.read()[1]) is not None:
                stated_ns = 1000 * round(1000 * video.get(cv2.CAP_PROP_POS_MSEC))
                stamp_ns = stated_ns if stated_ns > max(stamp_ns, -1) else stamp_ns + self._period_ns
                yield Frame(stamp_ns, partial(Keyframe, picture, stamp_ns), chosen=False)

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # Quiet: one message of ours names the fault.
        video = cv2.VideoCapture(str(self._path.resolve()))
        try:
            if not video.isOpened():
                raise FrameError("it is damaged, was never finished, or has a codec that OpenCV lacks")
            check_size(int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)))
            video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield video
        except FrameError as error:
            raise InputError(f"cannot read the video {self._path}: {error}") from error
        finally:
            video.release()

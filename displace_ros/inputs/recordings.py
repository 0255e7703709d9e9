"""Open any INPUT of the command line."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from displace_ros.errors import InputError
from displace_ros.inputs.folders import Folder, is_folder_input
from displace_ros.inputs.frames import Frame, Recording
from displace_ros.inputs.pictures import files_in, pictures_in
from displace_ros.inputs.storage.bag_files import is_bag_file
from displace_ros.inputs.video import VIDEO_SUFFIXES, Video
from displace_ros.keyframe import Fix, Keyframe
from displace_ros.maps.database import is_map
from displace_ros.maps.map_file import MapFile
from displace_ros.params import RecognizerParams
from displace_ros.view import Payload, View


def open_recording(path: Path, params: RecognizerParams) -> Recording:
    path = path.parent if path.name in ("metadata.yaml", "rgb.txt") else path
    try:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if _is_bag(path):
            from displace_ros.inputs.bags import Bag

            return Bag(path, params)
        if is_folder_input(path):
            return Folder(path)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return Video(path)
        if is_map(path):
            return StoredMap(path)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    raise InputError(f"{path} is not a folder of pictures, a bag (.mcap, .db3, .bag), a video or a map")


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return is_bag_file(path)
    has_files, has_metadata = any(map(is_bag_file, files_in(path))), (path / "metadata.yaml").is_file()
    has_pictures = pictures_in(path) or any((path / name).exists() for name in ("rgb.txt", "times.txt", "mav0"))
    return has_files and has_metadata if has_pictures else has_files or has_metadata


class StoredMap:
    """A map's references, session by session. Their map poses serve as odometry."""

    def __init__(self, path: Path) -> None:
        self.name, self._path = path.name, path
        with closing(MapFile(path)) as file:
            references = set(file.reference_ids())
            self._keyframes = sorted(
                (pair for pair in file.keyframes() if pair[0].id in references), key=lambda pair: pair[0].session
            )
        if not references:
            raise InputError(f"the map {path} holds no pictures")

    def __len__(self) -> int:
        return len(self._keyframes)

    def __iter__(self) -> Iterator[Frame]:
        with closing(MapFile(self._path)) as file:
            for view, fix in self._keyframes:
                load = partial(_load, file.reference(view.id)[1], view, fix)
                yield Frame(view.stamp_ns, load, epoch=view.session, source=view.source)


def _load(payload: Payload, view: View, fix: Fix | None) -> Keyframe:
    mounted = view.map_T_camera is not None
    return Keyframe(
        payload.picture(),
        view.stamp_ns,
        view.camera,
        depth_m=payload.depth_m() if payload.depth_png else None,
        landmarks=payload.landmarks,
        odom_T_camera=view.map_T_camera if mounted else view.odom_T_camera,
        mounted=mounted,
        fix=fix,
        source=view.source,
        frame_id=view.frame_id,
        host_id=view.host_id,
    )

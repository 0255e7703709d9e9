"""Open any INPUT of the command line."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from displace_ros.errors import InputError
from displace_ros.inputs.folders import Folder, pictures_in
from displace_ros.inputs.frames import Frame, Recording
from displace_ros.keyframe import Fix, Keyframe
from displace_ros.maps.database import is_map
from displace_ros.maps.map_file import MapFile
from displace_ros.params import RecognizerParams
from displace_ros.view import View

BAG_SUFFIXES = (".mcap", ".db3", ".bag")


def open_recording(path: Path, params: RecognizerParams) -> Recording:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() and not (path / "metadata.yaml").is_file():
        bags = sorted(child for child in path.iterdir() if child.suffix.lower() in BAG_SUFFIXES)
        if not bags or pictures_in(path) or (path / "rgb.txt").is_file():
            return Folder(path)
        if len(bags) > 1:
            raise InputError(f"{path} holds {len(bags)} bag files and no metadata.yaml; name the files, or reindex it")
        path = bags[0]
    if path.is_dir() or path.suffix.lower() in BAG_SUFFIXES:
        from displace_ros.inputs.bags import Bag

        return Bag(path, params)
    if is_map(path):
        return StoredMap(path)
    raise InputError(f"{path} is not a folder of pictures, a bag ({', '.join(BAG_SUFFIXES)}) or a map")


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
                yield Frame(view.stamp_ns, partial(_load, file, view, fix), epoch=view.session, source=view.source)


def _load(file: MapFile, view: View, fix: Fix | None) -> Keyframe:
    payload, mounted = file.reference(view.id)[1], view.map_T_camera is not None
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

"""Choose which of a bag's topics to read: the ones that the user names, and those that plainly go with them."""

import logging
import posixpath
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from displace_ros.errors import InputError
from displace_ros.inputs.pairing import Topic
from displace_ros.params import RecognizerParams

log = logging.getLogger(__name__)
_CALIBRATED_BY = {
    Topic.IMAGE: Topic.CAMERA_INFO,
    Topic.DEPTH: Topic.DEPTH_CAMERA_INFO,
    Topic.RIGHT_IMAGE: Topic.RIGHT_CAMERA_INFO,
}
TF_TYPE = "tf2_msgs/msg/TFMessage"
_TRUTH = re.compile(r"ground_?truth|(^|[/_])(gt|truth|vicon|mocap|optitrack|vrpn)([/_]|$)", re.IGNORECASE)
_IMAGE_PROC = ("image_rect_color", "image_rect", "image_color", "image_raw", "image_mono")
"""The forms of one camera's picture, the most useful first."""


def choose_cameras(bag: str, types: Mapping[str, str], params: RecognizerParams) -> dict[str, dict[Topic, str]]:
    """Return the topics of each source. `types` maps each topic that has messages to its type."""
    return {name.strip("/"): _choose(bag, types, params, name.strip("/")) for name in params.cameras or [""]}


def choose_tf_topics(image: str, types: Mapping[str, str]) -> list[str]:
    """Those in the namespaces above a camera: robots that each have their own /tf use the same frame names."""
    names = [name for name in types if types[name] == TF_TYPE and not _TRUTH.search(name)]
    above = [name for name in names if _is_in(image, _namespace(name))]
    return above or (names if len(set(map(_namespace, names))) == 1 else [])


def _choose(bag: str, types: Mapping[str, str], params: RecognizerParams, namespace: str) -> dict[Topic, str]:
    """Landmarks, paths and ground truth are read only when named."""
    offered, chosen = {}, {}
    for topic in Topic:
        names = [name for name in sorted(types) if types[name] in topic.types]
        if wanted := getattr(params, f"{topic.value}_topic"):
            chosen[topic] = _find(bag, topic, posixpath.join(namespace, wanted), names)
        shared = topic in (Topic.ODOM, Topic.FIX)  # By all the cameras of a robot.
        offered[topic] = [
            name
            for name in names
            if (_is_in(name, namespace) or (shared and _is_in(namespace, _namespace(name))))
            and not (shared and _TRUTH.search(name))
        ]

    pictures = _without_copies(offered[Topic.IMAGE])
    depths = [name for name in pictures if _is_depth(name) and name != chosen.get(Topic.IMAGE)]
    pictures = [name for name in pictures if name not in depths]
    if Topic.IMAGE not in chosen:
        chosen[Topic.IMAGE] = _only_picture(f"{bag}, under /{namespace}," if namespace else bag, pictures, types)
    image = chosen[Topic.IMAGE]
    aligned = [name for name in depths if re.search("aligned|registered", name)]
    _offer(chosen, Topic.DEPTH, _nearest_by_name(image, aligned or depths))
    if "rect" in image or params.pictures == "rectified":
        _offer(chosen, Topic.RIGHT_IMAGE, [name for name in offered[Topic.IMAGE] if name == _right_of(image)])
    for picture, info in _CALIBRATED_BY.items():
        if picture in chosen:
            sibling = _namespace(chosen[picture]) + "camera_info"
            alone = (
                picture is Topic.IMAGE and len(pictures) == len(offered[info]) == 1 and "depth" not in offered[info][0]
            )
            _offer(chosen, info, [name for name in offered[info] if name == sibling or alone])
    for topic in (Topic.ODOM, Topic.FIX):
        _offer(chosen, topic, offered[topic])
    return chosen


def _find(bag: str, topic: Topic, wanted: str, names: list[str]) -> str:
    """As the node does, take the compressed form of a topic if there is no other."""
    found = [name for name in names if wanted.strip("/") in (name.lstrip("/"), _uncompressed(name).lstrip("/"))]
    if not found:
        raise InputError(f"no {_type_name(topic)} on {wanted} in {bag}; it has {', '.join(names) or 'none'}")
    return found[0]


def _only_picture(bag: str, pictures: list[str], types: Mapping[str, str]) -> str:
    if not pictures:
        listed = ", ".join(f"{name} ({kind})" for name, kind in sorted(types.items()))
        raise InputError(f"{bag} has no picture topic; it has {listed or 'no messages'}")
    lefts = [name for name in pictures if name not in map(_right_of, pictures)]
    forms = [_uncompressed(name).rpartition("/")[2] for name in lefts]
    if len(set(map(_namespace, lefts))) == 1 and set(forms) <= set(_IMAGE_PROC):
        return lefts[forms.index(min(forms, key=_IMAGE_PROC.index))]
    if len(lefts) > 1:
        raise InputError(f"{bag} has several picture topics; choose one with --image-topic: {', '.join(pictures)}")
    return lefts[0]


def _is_in(name: str, namespace: str) -> bool:
    return PurePosixPath(name.lstrip("/")).is_relative_to(namespace.strip("/"))


def _offer(chosen: dict[Topic, str], topic: Topic, names: list[str]) -> None:
    if topic not in chosen and len(names) == 1:
        chosen[topic] = names[0]
    elif topic not in chosen and names:
        log.warning("none of %s is read; choose one with -p %s_topic:=NAME", ", ".join(names), topic.value)


def _is_depth(name: str) -> bool:
    """By the last hint in it: /depth_camera/rgb/image is a picture, and /camera/aligned_depth_to_color/image is not."""
    return re.findall("depth|/rgb|/color", name.lower())[-1:] == ["depth"]


def _type_name(topic: Topic) -> str:
    return topic.types[0].rpartition("/")[2]


def _uncompressed(name: str) -> str:
    return re.sub("/compressed(Depth)?$", "", name)


def _without_copies(names: list[str]) -> list[str]:
    return [name for name in names if _uncompressed(name) == name or _uncompressed(name) not in names]


def _namespace(name: str) -> str:
    return "".join(_uncompressed(name).rpartition("/")[:2])


def _right_of(name: str) -> str | None:
    return name.replace("/left/", "/right/") if "/left/" in name else None


def _nearest_by_name(image: str, names: list[str]) -> list[str]:
    shared = [len(PurePosixPath(posixpath.commonpath([image.lstrip("/"), name.lstrip("/")])).parts) for name in names]
    return [name for name, count in zip(names, shared, strict=True) if count == max(shared)]

"""Choose which of a bag's topics to read: the ones that the user names, and those that plainly go with them."""

import logging
import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from posixpath import commonpath

from displace_ros.errors import InputError
from displace_ros.inputs.pairing import Topic
from displace_ros.params import RecognizerParams

log = logging.getLogger(__name__)
_CALIBRATED_BY = {
    Topic.IMAGE: Topic.CAMERA_INFO,
    Topic.DEPTH: Topic.DEPTH_CAMERA_INFO,
    Topic.RIGHT_IMAGE: Topic.RIGHT_CAMERA_INFO,
}


def choose_topics(bag: str, types: Mapping[str, str], params: RecognizerParams) -> dict[Topic, str]:
    """`types` maps each topic that has messages to its type. Landmarks and paths are read only when named."""
    offered = {topic: [name for name in sorted(types) if types[name] in topic.types] for topic in Topic}
    chosen: dict[Topic, str] = {}
    for topic in Topic:
        if wanted := getattr(params, f"{topic.value}_topic"):
            named = [name for name in offered[topic] if name.lstrip("/") == wanted.lstrip("/")]
            if not named:
                raise InputError(
                    f"no {_type_name(topic)} on {wanted} in {bag}; it has {', '.join(offered[topic]) or 'none'}"
                )
            chosen[topic] = named[0]

    pictures = _without_copies(offered[Topic.IMAGE])
    depths = [name for name in pictures if _is_depth(name) and name != chosen.get(Topic.IMAGE)]
    pictures = [name for name in pictures if name not in depths]
    if Topic.IMAGE not in chosen:
        lefts = [name for name in pictures if name not in map(_right_of, pictures)]
        if len(lefts) != 1:
            listed = ", ".join(pictures or [f"{name} ({kind})" for name, kind in sorted(types.items())])
            hint = f"choose one with --image-topic: {listed}" if pictures else f"it has {listed or 'no messages'}"
            raise InputError(f"{bag} has {'several picture topics' if pictures else 'no picture topic'}; {hint}")
        chosen[Topic.IMAGE] = lefts[0]
    image = chosen[Topic.IMAGE]
    aligned = [name for name in depths if re.search("aligned|registered", name)]
    _offer(chosen, Topic.DEPTH, _nearest_by_name(image, aligned or depths))
    if "rect" in image or params.pictures == "rectified":
        _offer(chosen, Topic.RIGHT_IMAGE, [name for name in pictures if name == _right_of(image)])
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


def _offer(chosen: dict[Topic, str], topic: Topic, names: list[str]) -> None:
    if topic not in chosen and len(names) == 1:
        chosen[topic] = names[0]
    elif topic not in chosen and names:
        log.warning(
            "going on without %s: choose among %s with -p %s_topic:=NAME", topic.value, ", ".join(names), topic.value
        )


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
    shared = [len(PurePosixPath(commonpath([image.lstrip("/"), name.lstrip("/")])).parts) for name in names]
    return [name for name, count in zip(names, shared, strict=True) if count == max(shared)]

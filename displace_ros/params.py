"""Every parameter, defined once. The nodes, `-p`, config/params.yaml and docs/parameters.md come from here."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from displace_ros.errors import ParameterError
from displace_ros.geometry import from_xyz_quaternion

P = TypeVar("P", bound="ParamModel")


def _live(default: Any, description: str, **bounds: Any) -> Any:
    """A parameter that may change while the nodes run."""
    return Field(default, description=description, json_schema_extra={"live": True}, **bounds)


def _fixed(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def _topic(description: str) -> Any:
    return _fixed("", description)


class ParamModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

    @classmethod
    def is_live(cls, name: str) -> bool:
        return bool(cls.model_fields[name].json_schema_extra)

    @classmethod
    def checked(cls: type[P], values: Mapping[str, Any]) -> P:
        """Build the parameters, or raise a ParameterError that names the wrong one."""
        check_names(values, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            name, why = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            raise ParameterError(f"{name} cannot be {values[name]!r}: {why[0].lower()}{why[1:]}") from None


class Params(ParamModel):
    """Of both stages."""

    odometry_drift: float = _live(
        0.1, "The most that odometry is off, as a share of the path driven; 1 turns the check off", ge=0, le=1
    )
    odometry_slack_m: float = _live(1.5, "How far apart two views of one place may be, beyond that", ge=0, le=1000)
    queue_size: int = _fixed(8, "Messages of a camera that may wait; beyond it the oldest is dropped", ge=1, le=10000)
    map_frame: str = _fixed("map", "The frame_id of relocalized poses and of markers")


class RecognizerParams(Params):
    """Of `place_recognizer`."""

    map_file: str = _fixed("", "The map to create or extend; if empty, the map lives in memory")
    mode: Literal["mapping", "localization", "update"] = _fixed(
        "mapping", "Localization only reads the map; update localizes, and adds new looks of known places"
    )
    max_references: int = _live(
        2, "References that a place keeps for one viewpoint, its whole first visit counting as one", ge=1, le=1000
    )
    max_map_mb: float = _live(
        0.0, "Later visits' references are evicted to keep the map under this; 0 is no limit", ge=0, le=1e9
    )
    gate: Literal["none", "shortlist", "cascade"] = _live(
        "cascade", "When the bag of words is sure, it narrows the search (shortlist) or spares the network (cascade)"
    )
    words_file: str = _fixed("", "For a new map: a file from `displace train words`; if empty, the shipped one")
    place_scoring: Literal["best", "mean", "closed_form", "learned"] = _fixed(
        "best", "How a place's references rank it in the search"
    )
    place_model: str = _fixed("", "For learned scoring: a file from `displace train displace`")
    query_smoothing: float = _live(
        0.0, "The last query's share in the search, a moving average; 0.7 suits video", ge=0, le=0.9
    )
    gamma: float = _fixed(
        1.0, "Applied before describing; below 1 brightens. A map keeps the value that made it", ge=0.2, le=5
    )
    min_loop_gap: int = _live(30, "The most recent keyframes of a session that cannot be a match", ge=0, le=10**9)
    min_loop_gap_s: float = _live(0.0, "Nor can those of its last so many seconds", ge=0, le=1e9)
    min_loop_gap_m: float = _live(0.0, "Nor, with odometry, those of its last so many metres", ge=0, le=1e9)
    shortlist_size: int = _live(6, "Keyframes that the search hands to the rerank", ge=1, le=100)
    mask_file: str = _fixed("", "A picture that is black where the camera should not look")
    max_fix_sigma_m: float = _live(50.0, "A satellite fix that is less sure than this is ignored", ge=0, le=10000)
    keyframe_period_s: float = _live(0.2, "The least time between keyframes picked from a stream", ge=0, le=3600)
    keyframe_distance_m: float = _live(0.3, "With odometry, the distance that makes a new keyframe", ge=0, le=1000)
    keyframe_angle_deg: float = _live(10.0, "With odometry, the turn that makes a new keyframe", ge=0, le=180)
    keyframe_shift: float = _live(
        0.03, "Without odometry, the scene's shift that does, in picture widths; 0 takes every picture", ge=0, le=0.25
    )
    pictures: Literal["auto", "raw", "rectified"] = _fixed(
        "auto", "Whether pictures are undistorted; auto: rectified if stereo, or if the topic's name has `rect`"
    )
    model: str = _fixed(
        "default", "A preset (default, small, large, netvlad, gem), a file from `displace train`, or an ONNX file"
    )
    device: Literal["auto", "cpu", "cuda"] = _fixed("auto", "Where the network runs; auto: CUDA if there is one")
    precision: Literal["auto", "int8", "fp32"] = _fixed("auto", "On the CPU; auto: int8 on x86, else fp32")
    threads: int = _fixed(1, "CPU threads for the network", ge=1, le=256)
    weights_dir: str = _fixed("", "A folder with the backbones' weights; if empty, they are downloaded once")
    base_frame: str = _fixed("base_link", "The robot's frame, whose pose localization publishes")
    base_T_camera: list[float] = _fixed(
        [], "The optical frame in it: [x, y, z, qx, qy, qz, qw]; if empty, from TF at the picture's stamp"
    )
    odom_frame: str = _fixed("odom", "With no odometry topic, odometry is the camera's pose in this TF frame")
    survey_frame: str = _fixed("", "Survey mode: keyframes take their map pose from this TF frame, such as map")
    cameras: list[str] = _fixed(
        [], "With several cameras or robots, their namespaces; relative topics lie in each, absolute ones are shared"
    )
    image_topic: str = _topic("The pictures (Image or CompressedImage)")
    camera_info_topic: str = _topic("Their CameraInfo")
    depth_topic: str = _topic("Depth (Image or CompressedImage)")
    depth_camera_info_topic: str = _topic("The depth's CameraInfo, if it is in another frame")
    right_image_topic: str = _topic("The right pictures of a rectified pair")
    right_camera_info_topic: str = _topic("Their CameraInfo, whose P holds the baseline")
    odom_topic: str = _topic("Odometry")
    fix_topic: str = _topic("NavSatFix")
    landmarks_topic: str = _topic("The host's sparse 3D points (PointCloud2)")
    path_topic: str = _topic("The host's optimised trajectory of the base (Path)")

    @field_validator("base_T_camera")
    @classmethod
    def _is_a_pose(cls, values: list[float]) -> list[float]:
        if values:
            from_xyz_quaternion(values)
        return values


class VerifierParams(Params):
    """Of `geometric_verifier`."""

    min_score: float = _live(
        0.99, "The confidence that a loop needs: lower for recall, higher for caution", ge=0.5, le=1
    )
    min_inliers: int = _live(10, "Keypoint matches that RANSAC must confirm on every loop", ge=8, le=1000)
    min_pose_inliers: int = _live(20, "Points that must agree on a pose", ge=8, le=1000)
    max_error_px: float = _live(3.0, "Reprojection error of such a point, in the stored picture", ge=0.5, le=20)


def check_names(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse the first unknown name, and suggest the one that was meant."""
    known = list(known)
    for name in names:
        if name not in known:
            close = get_close_matches(str(name), known, n=1, cutoff=0.5)
            hint = f"did you mean {close[0]}?" if close else "`displace params` lists them"
            raise ParameterError(f"there is no parameter {name}; {hint}")

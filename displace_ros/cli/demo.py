"""`displace demo`."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2

from displace_ros.cli.console import err, out, progress
from displace_ros.evaluation.demo import Demo
from displace_ros.keyframe import Keyframe
from displace_ros.param_files import load_params
from displace_ros.params import RecognizerParams, VerifierParams
from displace_ros.recognizer import PlaceRecognizer
from displace_ros.results import Loop
from displace_ros.verifier import GeometricVerifier


def run_demo(folder: Path, assignments: list[str]) -> None:
    params, verifier_params = load_params(None, assignments)
    params = params.model_copy(
        update={"map_file": "", "mode": "mapping", "keyframe_period_s": 0.0, "keyframe_distance_m": 0.0}
    )
    folder.mkdir(parents=True, exist_ok=True)
    err.print("loading the model; the first time, this downloads 88 MB", style="dim")
    with closing(PlaceRecognizer(params)) as recognizer:
        demo, loops = Demo(), []
        if find_spec("rclpy") and find_spec("displace_ros.msg"):
            how, answers = "through both nodes over DDS", _through_nodes(demo.keyframes, params, verifier_params)
        else:
            how = "in one process, because the nodes need ROS 2 or the [ros] extra, and a C++ compiler at install"
            answers = demo.in_process(PlaceRecognizer(params, recognizer.describer), GeometricVerifier(verifier_params))
        with progress("driving", len(demo.keyframes)) as advance:
            for loop in answers:
                loops += [loop] if loop else []
                advance()
        corrected = demo.corrected([*loops, demo.planted]) if find_spec("gtsam") else []
        (folder / "demo.png").write_bytes(cv2.imencode(".png", demo.picture(loops, recognizer, corrected))[1].tobytes())
    outcome = demo.outcome(loops)
    out.print(f"{len(demo.keyframes)} keyframes went {how}")
    out.print(
        f"{outcome.revisited} of the {len(demo.keyframes) - demo.lap} at dusk closed a loop, with {outcome.false} false"
    )
    out.print(f"{outcome.metric} loops have a metric pose, off by {1000 * outcome.median_error_m:.1f} mm at the median")
    drift = f"odometry is off by {demo.error_m(demo.odometry):.2f} m"
    if corrected:
        out.print(f"{drift}; the pose graph by {demo.error_m(corrected):.2f} m, though a false loop was planted")
    else:
        out.print(f"{drift}; the pose graph that corrects it needs the [graph] extra")
    out.print(f"see {folder / 'demo.png'}")


def _through_nodes(keyframes: Sequence[Keyframe], *params: RecognizerParams | VerifierParams) -> Iterator[Loop | None]:
    from displace_ros.ros.convert import loop_from
    from displace_ros.ros.rig import Rig

    with Rig.started(*(one.model_dump(exclude_defaults=True) for one in params)) as rig:
        for keyframe in keyframes:
            yield next(map(loop_from, rig.answer(partial(rig.stream, keyframe)).loop), None)

"""`displace replay` and `displace localize`."""

import time
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from displace_ros.cli.console import out, progress
from displace_ros.errors import InputError

Out = Annotated[Path, Option("--out", help="The folder for the results.")]
CameraFile = Annotated[Path | None, Option("--camera", help="A ROS calibration YAML.")]
ImageTopic = Annotated[
    str, Option("--image-topic", help="The bag's picture topic, if it has several.", show_default=False)
]
ParamsFile = Annotated[Path | None, Option("--params-file", help="A ROS parameter file.")]
Assignments = Annotated[list[str] | None, Option("-p", "--param", metavar="NAME:=VALUE", help="Set one parameter.")]


def replay(
    inputs: Annotated[list[Path], Argument(help="Bags, folders of pictures or maps; each is one session.")],
    folder: Out,
    map_file: Annotated[Path | None, Option("--map", help="The map to create or extend.")] = None,
    camera: CameraFile = None,
    image_topic: ImageTopic = "",
    poses: Annotated[Path | None, Option("--poses", help="A TUM trajectory of the optical frame.")] = None,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Find the loops in recordings."""
    _run(
        inputs,
        folder,
        camera,
        poses,
        params_file,
        assignments,
        mode="mapping",
        map_file=str(map_file or ""),
        image_topic=image_topic,
    )


def localize(
    recording: Annotated[Path, Argument(metavar="INPUT", help="A bag or a folder of pictures.")],
    folder: Out,
    map_file: Annotated[Path, Option("--map", help="The map, which is not changed without --update.")],
    camera: CameraFile = None,
    image_topic: ImageTopic = "",
    update: Annotated[bool, Option("--update", help="Also add new looks of known places to the map.")] = False,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Find each keyframe's pose in a map."""
    _run(
        [recording],
        folder,
        camera,
        None,
        params_file,
        assignments,
        mode="update" if update else "localization",
        map_file=str(map_file),
        image_topic=image_topic,
    )


def _run(
    inputs: list[Path],
    folder: Path,
    camera: Path | None,
    poses: Path | None,
    params_file: Path | None,
    assignments: list[str] | None,
    **flags: str,
) -> None:
    from displace_ros import replay as engine
    from displace_ros.inputs.files import read_camera, read_trajectory
    from displace_ros.inputs.recordings import open_recording
    from displace_ros.outputs import write_run
    from displace_ros.param_files import load_params
    from displace_ros.recognizer import PlaceRecognizer
    from displace_ros.verifier import GeometricVerifier

    params, verifier_params = load_params(params_file, assignments or [])
    # The robot's own parameter file names its map, which trying settings on a bag must not extend.
    asked = load_params(None, assignments or [])[0].map_file
    params = params.model_copy(update={"map_file": asked} | {name: value for name, value in flags.items() if value})
    if params.map_file and Path(params.map_file).resolve() in map(Path.resolve, inputs):
        raise InputError(f"{params.map_file} cannot be both an input and the map; give --map a new name")
    recordings = [open_recording(path, params) for path in inputs]
    supplied = engine.Supplied(
        read_camera(camera, params.pictures == "rectified") if camera else None,
        read_trajectory(poses) if poses else None,
    )
    supplied.check(recordings)
    folder.mkdir(parents=True, exist_ok=True)

    with closing(PlaceRecognizer(params)) as recognizer, progress("frames", sum(map(len, recordings))) as advance:
        start = time.monotonic()
        verdicts = engine.replay(recordings, recognizer, GeometricVerifier(verifier_params), supplied, advance)
        summary = write_run(verdicts, recognizer.counts, folder, localizing=not recognizer.mapping)
    found = f"{summary['loops']} {'loops' if recognizer.mapping else 'localized'}"
    out.print(
        f"{summary['frames']} frames, {summary['keyframes']} keyframes, {found} "
        f"in {time.monotonic() - start:.1f} s; results in {folder}"
    )
    if summary["undecodable"]:
        out.print(f"skipped as undecodable: {summary['undecodable']}")
    if summary["refused"]:
        counts = ", ".join(f"{reason} {count}" for reason, count in summary["refused"].items())
        out.print(f"{'no loop' if recognizer.mapping else 'not localized'}: {counts}")
    if "no_metric_pose" in summary["refused"] and not summary["loops"]:
        out.print("a pose needs --camera here, and a map that was made with --camera and --poses, or with their topics")

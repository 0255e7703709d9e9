"""`displace replay` and `displace localize`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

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
    inputs: Annotated[list[Path], Argument(help="Bags, videos, folders of pictures or maps; each is one session.")],
    folder: Out,
    map_file: Annotated[Path | None, Option("--map", help="The map to create or extend.")] = None,
    camera: CameraFile = None,
    image_topic: ImageTopic = "",
    poses: Annotated[Path | None, Option("--poses", help="A TUM trajectory of the optical frame.")] = None,
    optimize: Annotated[
        bool, Option("--optimize", help="Correct the poses by the loops, and write poses.txt; needs the [graph] extra.")
    ] = False,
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
        optimize,
        mode="mapping",
        map_file=str(map_file or ""),
        image_topic=image_topic,
    )


def localize(
    recording: Annotated[Path, Argument(metavar="INPUT", help="A bag, a video or a folder of pictures.")],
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
    optimize: bool = False,
    **flags: str,
) -> None:
    from displace_ros import replay as engine
    from displace_ros.evaluation.report.page import write_report
    from displace_ros.evaluation.run import Run
    from displace_ros.evaluation.run_setup import Setup
    from displace_ros.evaluation.trace import tracing
    from displace_ros.outputs import write_run
    from displace_ros.param_files import load_all, load_params
    from displace_ros.recognizer import PlaceRecognizer

    params, verifier_params = load_params(params_file, assignments or [])
    # The robot's own parameter file names its map, which trying settings on a bag must not extend.
    asked = load_params(None, assignments or [])[0].map_file
    params = params.model_copy(update={"map_file": asked} | {name: value for name, value in flags.items() if value})
    if params.map_file and Path(params.map_file).resolve() in map(Path.resolve, inputs):
        raise InputError(f"{params.map_file} cannot be both an input and the map; give --map a new name")
    setup = Setup(params, verifier_params, tuple(inputs), camera, poses)
    recordings, supplied = setup.open()
    if optimize:
        from displace_ros.graph.offline import optimized
        from displace_ros.inputs.bags import Bag
        from displace_ros.inputs.recordings import StoredMap

        if not poses and not any(isinstance(recording, Bag | StoredMap) for recording in recordings):
            raise InputError("--optimize needs --poses, or a bag with odometry")
    folder.mkdir(parents=True, exist_ok=True)

    with (
        closing(PlaceRecognizer(params)) as recognizer,
        tracing(folder, setup, recognizer, recordings) as verifier,
        progress("frames", sum(map(len, recordings))) as advance,
    ):
        verdicts = engine.replay(recordings, recognizer, verifier, supplied, advance)
        if optimize:
            verdicts = optimized(verdicts, recognizer, load_all(params_file, assignments or [])["pose_graph"], folder)
        summary = write_run(verdicts, recognizer.counts, folder, localizing=not recognizer.mapping)
    with Run.open(folder) as run:
        _tell(summary, run.timings["wall_s"], folder, recognizer.mapping)
        out.print(f"see {write_report(run)}")


def _tell(summary: dict[str, Any], wall_s: float, folder: Path, mapping: bool) -> None:
    found = f"{summary['loops']} {'loops' if mapping else 'localized'}"
    out.print(
        f"{summary['frames']} frames, {summary['keyframes']} keyframes, {found} in {wall_s:.1f} s; results in {folder}"
    )
    if summary["undecodable"]:
        out.print(f"skipped as undecodable: {summary['undecodable']}")
    if summary["network_spared"]:
        out.print(f"the gate spared the network {summary['network_spared']} runs")
    if summary["refused"]:
        counts = ", ".join(f"{reason} {count}" for reason, count in summary["refused"].items())
        out.print(f"{'no loop' if mapping else 'not localized'}: {counts}")
    if "no_metric_pose" in summary["refused"] and not summary["loops"]:
        out.print("a pose needs --camera here, and a map that was made with --camera and --poses, or with their topics")

"""`displace train`."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from displace_ros.cli.console import err, out, progress
from displace_ros.cli.runs import Assignments, ParamsFile
from displace_ros.errors import FrameError, InputError

if TYPE_CHECKING:
    import numpy as np

app = Typer(no_args_is_help=True, help="Fit a model to your own pictures.")


@app.command()
def vocabulary(
    inputs: Annotated[list[Path], Argument(help="Bags, folders of pictures or maps.")],
    target: Annotated[Path, Option("--out", help="The new safetensors file, for the `vocabulary` parameter.")],
    pictures: Annotated[int, Option(min=10, max=5000, help="How many to use, spread evenly over the inputs.")] = 300,
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Fit the tokens' PCA, NetVLAD's centres and the int8 ranges."""
    import torch

    from displace_ros.describe.weights import find_weights
    from displace_ros.inputs.frames import Frame
    from displace_ros.inputs.recordings import open_recording
    from displace_ros.param_files import load_params
    from displace_ros.training.vocabulary import fit_vocabulary

    _make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    recordings = [open_recording(path, params) for path in inputs]
    total = sum(map(len, recordings))
    wanted = {index * total // pictures for index in range(pictures)}
    torch.set_num_threads(os.cpu_count() or 1)

    def sample() -> Iterator["np.ndarray"]:
        frames = (item for recording in recordings for item in recording if isinstance(item, Frame))
        with progress("pictures", len(wanted)) as advance:
            for frame in (frame for index, frame in enumerate(frames) if index in wanted):
                try:
                    yield frame.load().image
                except FrameError as error:
                    err.print(f"skipping a picture: {error}")
                advance()

    target.write_bytes(fit_vocabulary(sample(), find_weights(params.weights_dir), seed))
    out.print(f"wrote {target}; use it with -p vocabulary:={target}")


@app.command()
def displace(
    path: Annotated[Path, Argument(metavar="MAP", help="A map with revisited or supplied places.")],
    target: Annotated[Path, Option("--out", help="The new safetensors file, for the `place_model` parameter.")],
    steps: Annotated[int, Option(min=1, max=10**6)] = 200,
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Train DisPlace's head and reference weights. Run it again to resume after a stop."""
    import torch

    from displace_ros.describe.describer import Describer
    from displace_ros.maps.map_file import MapFile
    from displace_ros.maps.place_map import PlaceMap
    from displace_ros.param_files import load_params
    from displace_ros.training.degrade import spoilt_copies
    from displace_ros.training.displace import MIN_REVISITED, Settings, train
    from displace_ros.training.validation import usable

    _make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    describer = Describer.from_params(params)
    with closing(MapFile(path, "read", describer.model_id)) as file:
        place_map = PlaceMap(file)
        chosen = usable(place_map.references(), MIN_REVISITED, seed)
        references, ids = place_map.references()[chosen], place_map.catalogue.rows["id"][chosen].tolist()
        with progress("degraded copies", len(ids)) as advance:

            def pictures() -> Iterator["np.ndarray"]:
                for id_ in ids:
                    yield place_map.view(id_).content.picture()
                    advance()

            spoilt = spoilt_copies(pictures(), references.places, describer, seed)

    settings = Settings(steps, seed, "cuda" if params.device != "cpu" and torch.cuda.is_available() else "cpu")
    checkpoints = Path(f"{target}.trial.checkpoint"), Path(f"{target}.checkpoint")
    with progress(f"training on {settings.device}", 2 * steps) as advance:

        def report(done: int, news: str) -> None:
            advance(done)
            if news:
                err.print(news)

        fitted = train(references, spoilt, describer.model_id, settings, checkpoints, report)
    target.write_bytes(fitted.to_bytes())
    for checkpoint in checkpoints:
        checkpoint.unlink()
    out.print(f"wrote {target}: {fitted.validation}")
    use = f"use it with -p place_scoring:=learned -p place_model:={target}"
    out.print(use if fitted.validation.passed else "it is worse than none, and will not be switched on")


def _make_way_for(target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} exists, and a robot may depend on it; choose another --out")
    target.parent.mkdir(parents=True, exist_ok=True)

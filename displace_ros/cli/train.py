"""`displace train`."""

import os
from collections.abc import Iterator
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

    if target.exists():
        raise InputError(f"{target} exists, and maps may depend on it; choose another --out")
    params = load_params(params_file, assignments or [])[0]
    recordings = [open_recording(path, params) for path in inputs]
    total = sum(map(len, recordings))
    wanted = {index * total // pictures for index in range(pictures)}
    target.parent.mkdir(parents=True, exist_ok=True)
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

"""`displace train words`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from displace_ros.cli.console import out, progress
from displace_ros.cli.train import app
from displace_ros.errors import FrameError, InputError

MAX_PICTURES = 1000


@app.command()
def words(
    inputs: Annotated[list[Path], Argument(help="Recordings, folders of pictures or maps.")],
    path: Annotated[Path, Option("--out", help="The file to write, for the parameter words_file.")],
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
) -> None:
    """Fit the gate's bag of words to your own pictures."""
    from contextlib import suppress

    import numpy as np

    from displace_ros.inputs.frames import Frame
    from displace_ros.inputs.recordings import open_recording
    from displace_ros.maps.database import is_map
    from displace_ros.params import RecognizerParams
    from displace_ros.retrieve.corners import NO_CORNERS, find_corners
    from displace_ros.retrieve.words import Words

    if path.is_file() and is_map(path):
        raise InputError(f"{path} is a map, and will not be overwritten")
    recordings = [open_recording(one, RecognizerParams()) for one in inputs]
    total, corners = sum(map(len, recordings)), []
    frames = (item for recording in recordings for item in recording if isinstance(item, Frame))
    with progress("pictures", total) as advance:
        for number, frame in enumerate(frames):
            if number % (total // MAX_PICTURES + 1) == 0:
                with suppress(FrameError):
                    corners.append(find_corners(frame.load().image))
            advance()
    path.write_bytes(Words.fit(np.concatenate([NO_CORNERS, *corners]), seed).to_bytes())
    out.print(f"fitted to {len(corners)} pictures; use it with -p words_file:={path}")

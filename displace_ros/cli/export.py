"""`displace export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from displace_ros.cli.console import out
from displace_ros.cli.runs import Assignments, ParamsFile
from displace_ros.cli.train import make_way_for


def export(
    target: Annotated[Path, Argument(metavar="FILE", help="The new .onnx file.")],
    width: Annotated[int, Option(min=1, help="Of the camera's pictures; only the aspect ratio counts.")] = 640,
    height: Annotated[int, Option(min=1)] = 480,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Write the network that `model` names as ONNX, for TensorRT."""
    from displace_ros.describe.export import ForOneCamera
    from displace_ros.describe.presets import Model
    from displace_ros.describe.weights import find_weights
    from displace_ros.param_files import load_params

    make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    model = Model.find(params.model)
    network = ForOneCamera(model, find_weights(params.weights_dir, model.preset.backbone), (height, width))
    target.write_bytes(network.to_onnx())
    rows, columns = network.size_px
    out.print(f"wrote {target}; it takes ImageNet-normalised RGB, batch x 3 x {rows} x {columns}")

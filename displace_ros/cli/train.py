"""`displace train`."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from displace_ros.cli.console import err, out, progress
from displace_ros.cli.runs import Assignments, ParamsFile
from displace_ros.errors import FrameError, InputError

if TYPE_CHECKING:
    import numpy as np

app = Typer(no_args_is_help=True, help="Fit a model to your own pictures.")
ModelOut = Annotated[Path, Option("--out", help="The new safetensors file, for the `model` parameter.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1)]


@app.command()
def vocabulary(
    inputs: Annotated[list[Path], Argument(help="Bags, folders of pictures or maps.")],
    target: ModelOut,
    pictures: Annotated[int, Option(min=10, max=5000, help="How many to use, spread evenly over the inputs.")] = 300,
    seed: Seed = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Fit the head of the preset that `model` names anew, to pictures with no positions."""
    _use_all_cores()
    from displace_ros.describe.presets import Model
    from displace_ros.describe.weights import find_weights
    from displace_ros.inputs.frames import Frame
    from displace_ros.inputs.recordings import open_recording
    from displace_ros.param_files import load_params
    from displace_ros.training.vocabulary import fit_vocabulary

    make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    recordings = [open_recording(path, params) for path in inputs]
    total = sum(map(len, recordings))
    wanted = {index * total // pictures for index in range(pictures)}
    model = Model.find(params.model)

    def sample() -> Iterator["np.ndarray"]:
        frames = (item for recording in recordings for item in recording if isinstance(item, Frame))
        with progress("pictures", len(wanted)) as advance:
            for frame in (frame for index, frame in enumerate(frames) if index in wanted):
                try:
                    yield frame.load().image
                except FrameError as error:
                    err.print(f"skipping a picture: {error}")
                advance()

    target.write_bytes(
        fit_vocabulary(sample(), find_weights(params.weights_dir, model.preset.backbone), seed, model.name)
    )
    out.print(f"wrote {target}; use it with -p model:={target}")


@app.command()
def netvlad(
    path: Annotated[Path, Argument(metavar="INPUT", help="A CSV with the columns file, x and y, or a map.")],
    target: ModelOut,
    radius: Annotated[
        float | None,
        Option(min=1e-3, help="Pictures this near may show one place: 10 m, or 3 keyframes in a map with no poses."),
    ] = None,
    steps: Annotated[int, Option(min=0, max=10**6, help="Of the triplet loss.")] = 100,
    blocks: Annotated[int, Option(min=0, help="How many of the backbone's last blocks learn too.")] = 0,
    cell_width: Annotated[int, Option(min=0, max=384, help="Project the cells to this width; 0 does not.")] = 64,
    dimensions: Annotated[int, Option(min=0, max=4096, help="End with a whitening PCA to this width; 0 does not.")] = 0,
    pictures: Annotated[int, Option(min=20, max=10000, help="The most to use, spread evenly over the input.")] = 2000,
    seed: Seed = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Adapt the model that `model` names to a site. Run it again to resume after a stop."""
    _use_all_cores()
    from displace_ros.describe.describer import with_gamma
    from displace_ros.describe.network import PlaceNetwork
    from displace_ros.describe.presets import Model
    from displace_ros.describe.weights import find_weights
    from displace_ros.param_files import load_params
    from displace_ros.training.netvlad import Settings, Trainer
    from displace_ros.training.site import open_site

    make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    model, checkpoint = Model.find(params.model), Path(f"{target}.checkpoint")
    settings = Settings(steps, blocks, cell_width, dimensions, seed, _device(params.device))
    with open_site(path, radius) as whole:
        site, kept = whole.thinned(pictures), []
        network = PlaceNetwork(model, find_weights(params.weights_dir, model.preset.backbone))
        trainer = Trainer(network, site, settings)
        with progress("pictures", len(site.pictures)) as advance:
            for picture in site.pictures:
                kept.append(trainer.frozen_part(with_gamma(picture(), params.gamma)))
                advance()
    with _training(settings.device, steps) as report:
        trainer.train(kept, checkpoint, report)
    target.write_bytes(trainer.to_bytes(model.name))
    checkpoint.unlink(missing_ok=True)
    out.print(f"wrote {target}; use it with -p model:={target}")


@app.command()
def displace(
    path: Annotated[Path, Argument(metavar="MAP", help="A map with revisited or supplied places.")],
    target: Annotated[Path, Option("--out", help="The new safetensors file, for the `place_model` parameter.")],
    steps: Annotated[int, Option(min=1, max=10**6)] = 200,
    seed: Seed = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Train DisPlace's head and reference weights. Run it again to resume after a stop."""
    from displace_ros.describe.describer import Describer
    from displace_ros.maps.map_file import MapFile
    from displace_ros.maps.place_map import PlaceMap
    from displace_ros.param_files import load_params
    from displace_ros.training.degrade import spoilt_copies
    from displace_ros.training.displace import MIN_REVISITED, Settings, train
    from displace_ros.training.validation import usable

    make_way_for(target)
    params = load_params(params_file, assignments or [])[0]
    describer = Describer.from_params(params)
    with closing(MapFile(path, "read", describer.model_id)) as file:
        place_map = PlaceMap(file)
        ids = place_map.catalogue.ids[usable(place_map.catalogue.rows["place"], MIN_REVISITED, seed)]
        references = place_map.references(ids)
        with progress("degraded copies", len(ids)) as advance:

            def pictures() -> Iterator["np.ndarray"]:
                for id_ in ids.tolist():
                    yield place_map.view(id_).content.picture()
                    advance()

            spoilt = spoilt_copies(pictures(), references.places, describer, seed)

    settings = Settings(steps, seed, _device(params.device))
    checkpoints = Path(f"{target}.trial.checkpoint"), Path(f"{target}.checkpoint")
    with _training(settings.device, 2 * steps) as report:
        fitted = train(references, spoilt, describer.model_id, settings, checkpoints, report)
    target.write_bytes(fitted.to_bytes())
    for checkpoint in checkpoints:
        checkpoint.unlink()
    out.print(f"wrote {target}: {fitted.validation}")
    use = f"use it with -p place_scoring:=learned -p place_model:={target}"
    out.print(use if fitted.validation.passed else "it is worse than none, and will not be switched on")


@contextmanager
def _training(device: str, steps: int) -> Iterator[Callable[[int, str], None]]:
    """Yield a function that takes the steps done, and any news."""
    with progress(f"training on {device}", steps) as advance:

        def report(done: int, news: str) -> None:
            advance(done)
            if news:
                err.print(news)

        yield report


def _device(asked: str) -> str:
    from displace_ros.describe.describer import use_cuda

    return "cuda" if use_cuda(asked) else "cpu"


def _use_all_cores() -> None:
    """Call before torch is imported. Threads that spin become ten times slower when another program holds a core."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import torch

    torch.set_num_threads(os.cpu_count() or 1)


def make_way_for(target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} exists, and a robot may depend on it; choose another name")
    target.parent.mkdir(parents=True, exist_ok=True)

"""The commands of `displace map` that work on places and references."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from displace_ros.cli.console import err, out, progress
from displace_ros.cli.maps import File, app
from displace_ros.cli.runs import Assignments, ParamsFile
from displace_ros.errors import FrameError, InputError

if TYPE_CHECKING:
    from displace_ros.recognizer import PlaceRecognizer

Target = Annotated[
    str, Argument(metavar="FILE", help="The map; or node:NAMESPACE, such as node:/, for a running node.")
]
NODE = "node:"


def _recognizer(
    path: Path | str, params_file: Path | None, assignments: list[str] | None
) -> "closing[PlaceRecognizer]":
    from displace_ros.param_files import load_params
    from displace_ros.recognizer import PlaceRecognizer

    params = load_params(params_file, assignments or [])[0]
    return closing(PlaceRecognizer(params.model_copy(update={"map_file": str(path), "mode": "mapping"})))


@app.command()
def places(path: File) -> None:
    """List each place's references."""
    from displace_ros.maps.map_file import MapFile

    members: dict[int, list[int]] = {}
    with closing(MapFile(path)) as file:
        names, references = file.names(), set(file.reference_ids())
        for view, _ in file.keyframes():
            members.setdefault(view.place, []).append(view.id)
    # Not a rich table, which takes half a millisecond a row.
    line = f"{{:<14}}  {{:<{max(map(len, ['name', *names.values()]))}}}  {{:<9}}  {{}}".format
    lines = [line("first keyframe", "name", "keyframes", "references")]
    for ids in members.values():
        name = next((names[id_] for id_ in ids if id_ in names), "")
        lines.append(line(ids[0], name, len(ids), " ".join(str(id_) for id_ in ids if id_ in references)))
    out.out("\n".join(lines))


@app.command("add-places")
def add_places(
    path: File,
    source: Annotated[
        Path, Argument(help="A folder with one folder a place, or a CSV with the columns file, x and y.")
    ],
    radius: Annotated[
        float, Option(min=0, help="For a CSV: how near a picture is to its place's first, in x's unit.")
    ] = 5.0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Add places that you have sorted yourself. The map is created if need be."""
    from displace_ros.inputs.pictures import read_picture
    from displace_ros.inputs.supplied_places import places_by_folder, places_by_position
    from displace_ros.keyframe import Keyframe

    pictures, evicted, skipped = (
        places_by_folder(source) if source.is_dir() else places_by_position(source, radius),
        0,
        0,
    )
    with _recognizer(path, params_file, assignments) as recognizer, progress("pictures", len(pictures)) as advance:
        for name, picture in pictures:
            try:
                evicted += len(recognizer.add_reference(Keyframe(read_picture(picture)), name).evicted)
            except FrameError as error:
                err.print(f"skipping {picture}: {error}")
                skipped += 1
            advance()
        if skipped == len(pictures):
            raise InputError(f"no picture of {source} can be used")
        out.print(
            f"added {len(pictures) - skipped} pictures; max_references evicted {evicted}; "
            f"the map has {len(recognizer.map.names)} named places"
        )


@app.command("add-reference")
def add_reference(
    target: Target,
    picture: Path,
    place: Annotated[str, Option(help="The place's name; a new name makes a new place.", show_default=False)] = "",
    place_of: Annotated[int | None, Option(min=0, max=2**63 - 1, help="Or: any keyframe of the place.")] = None,
    occlusion: Annotated[int, Option(min=0, max=255, help="Bits for kinds of occluder, where known.")] = 0,
    params_file: ParamsFile = None,
    assignments: Assignments = None,
) -> None:
    """Add one picture to a place, and print its id."""
    from displace_ros.inputs.pictures import read_picture
    from displace_ros.keyframe import Keyframe

    if bool(place) == (place_of is not None):
        raise InputError("give either --place NAME or --place-of KEYFRAME")
    where, image = place if place_of is None else place_of, read_picture(picture)
    if target.startswith(NODE):
        from displace_ros.ros.reference_services import add_through_node

        added = add_through_node(target.removeprefix(NODE), picture.read_bytes(), where, occlusion)
    else:
        with _recognizer(target, params_file, assignments) as recognizer:
            added = recognizer.add_reference(Keyframe(image), where, occlusion)
    out.print(added.id)
    if added.evicted:
        err.print(f"the place's bound, max_references, evicted {', '.join(map(str, added.evicted))}")


@app.command("delete-reference")
def delete_reference(target: Target, id_: Annotated[int, Argument(metavar="ID", min=0, max=2**63 - 1)]) -> None:
    """Delete one reference's picture and descriptor. Its keyframe stays."""
    if target.startswith(NODE):
        from displace_ros.ros.reference_services import delete_through_node

        delete_through_node(target.removeprefix(NODE), id_)
    else:
        from displace_ros.maps.map_file import MapFile

        with closing(MapFile(Path(target), "write")) as file:
            file.delete_reference(id_)
    out.print(f"deleted reference {id_}")


@app.command()
def consolidate(path: File, seed: Annotated[int, Option(min=0)] = 0) -> None:
    """Fit DisPlace's closed form to the map's own revisits, and keep it in the map."""
    from displace_ros.maps.map_file import MapFile
    from displace_ros.maps.place_map import PlaceMap
    from displace_ros.training import closed_form
    from displace_ros.training.validation import usable

    with closing(MapFile(path, "write")) as file:
        place_map = PlaceMap(file)
        chosen = usable(place_map.catalogue.rows["place"], closed_form.MIN_REVISITED, seed)
        fitted = closed_form.consolidate(place_map.references(place_map.catalogue.ids[chosen]), file.model, seed)
        file.set_fitted("projection", fitted.to_bytes())
    out.print(f"fitted to {len(fitted.places)} places: {fitted.validation}")
    out.print(
        "use it with -p place_scoring:=closed_form"
        if fitted.validation.passed
        else "it is worse than none, and will not be switched on"
    )

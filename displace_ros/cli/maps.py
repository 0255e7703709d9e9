"""`displace map`."""

from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from typing import Annotated

from rich.table import Table
from typer import Argument, Option, Typer

from displace_ros.cli.console import err, out
from displace_ros.errors import InputError

app = Typer(no_args_is_help=True, help="Look into a map, or change it.")
File = Annotated[Path, Argument(help="The map.")]


@app.command()
def show(path: File) -> None:
    """List the sessions, and what they hold."""
    from displace_ros.maps.map_file import MapFile

    with closing(MapFile(path)) as file:
        ids_of: dict[int, list[int]] = defaultdict(list)
        posed: Counter[int] = Counter()
        places, loops = set(), {loop.query for loop in file.loops()}
        for view, _ in file.keyframes():
            ids_of[view.session].append(view.id)
            posed[view.session] += view.map_T_camera is not None
            places.add(view.place)
        out.print(f"{path}: {path.stat().st_size / 1e6:.1f} MB, model {file.model}")
        out.print(
            f"{sum(map(len, ids_of.values()))} keyframes, {file.count_references()} references, "
            f"{len(places)} places, {len(loops)} loops"
        )
        table = Table("session", "name", "source", "frames", "keyframes", "with pose", "loops", "origin", box=None)
        for number, session in file.sessions().items():
            ids, origin = ids_of[number], f"session {session.map_frame}" if posed[number] else ""
            cells = f"{ids[0]}-{ids[-1]}" if ids else "", len(ids), posed[number], len(loops.intersection(ids)), origin
            table.add_row(str(number), session.name, session.source, *map(str, cells))
        out.print(table)


@app.command()
def check(path: File) -> None:
    """Read the whole map, and exit with 1 if any of it is damaged."""
    from displace_ros.maps.map_file import MapFile

    with closing(MapFile(path)) as file:
        file.check()
        out.print(f"{path} is sound: {sum(1 for _ in file.keyframes())} keyframes")


@app.command()
def export(
    path: File,
    poses: Annotated[Path | None, Option(help="Write the keyframes' poses here, as TUM.")] = None,
    g2o: Annotated[Path | None, Option(help="Write the pose graph with its metric loops here.")] = None,
    session: Annotated[
        int | None, Option(help="Only this session; by default all that share the first one's origin.")
    ] = None,
) -> None:
    """Write the poses or the loops in other tools' formats."""
    from displace_ros.maps import export
    from displace_ros.maps.database import is_map
    from displace_ros.maps.map_file import MapFile

    if not (poses or g2o):
        raise InputError("say what to write: --poses FILE, --g2o FILE, or both")
    with closing(MapFile(path)) as file:
        keyframes = export.posed_keyframes(file, session)
        for target, lines in ((poses, export.tum_lines(keyframes)), (g2o, export.g2o_lines(file, keyframes))):
            if target and target.is_file() and is_map(target):
                raise InputError(f"{target} is a map, and will not be overwritten")
            if target:
                target.write_text("".join(lines))
        written = {view.session for view, _ in keyframes}
        if session is None and (left := file.sessions().keys() - written):
            err.print(f"left out, with no poses or another origin: session {', '.join(map(str, sorted(left)))}")
    out.print(f"wrote {len(keyframes)} keyframes")


@app.command("remove-session")
def remove_session(path: File, session: Annotated[int, Argument(help="Its number in `displace map show`.")]) -> None:
    """Remove one session for good, with its keyframes and their loops."""
    from displace_ros.maps.map_file import MapFile

    with closing(MapFile(path, "write")) as file:
        file.remove_session(session)
    out.print(f"removed session {session}")

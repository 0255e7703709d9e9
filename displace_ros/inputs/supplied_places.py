"""Places that the user supplies: one folder each, or pictures with positions."""

import csv
from pathlib import Path

import numpy as np

from displace_ros.errors import InputError
from displace_ros.inputs.pictures import pictures_in
from displace_ros.inputs.text import read_text


def places_by_folder(root: Path) -> list[tuple[str, Path]]:
    """Return (place, picture) for the pictures in each of a folder's folders."""
    folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
    found = [(folder.name, picture) for folder in folders for picture in pictures_in(folder)]
    if not found:
        raise InputError(f"{root} has no folders of pictures; give each place one")
    return found


def places_by_position(table: Path, radius_m: float) -> list[tuple[str, Path]]:
    """A picture joins the nearest place within `radius_m`, or founds one."""
    centres: list[np.ndarray] = []
    found = []
    for picture, at in read_positions(table):
        distances = np.linalg.norm(np.reshape(centres, (-1, 2)) - at, axis=1)
        if not (distances <= radius_m).any():
            centres.append(at)
        centre = centres[distances.argmin()] if (distances <= radius_m).any() else at
        found.append((f"{centre[0]:.3f},{centre[1]:.3f}", picture))
    return found


def read_positions(table: Path) -> list[tuple[Path, np.ndarray]]:
    """From a CSV with the columns file, x and y."""
    lines = [(number, line) for number, line in enumerate(read_text(table).splitlines(), 1) if line.strip(" \t,;")]
    delimiter = max(",;\t", key=(lines[0][1] if lines else "").count)
    rows = [
        (number, [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))])
        for number, line in lines
    ]
    names = [name.lower() for name in rows[0][1]] if rows else []
    if len(rows) < 2 or any(names.count(name) != 1 for name in ("file", "x", "y")):
        raise InputError(
            f"{table} needs a first line that names the columns file, x and y once each, and a line a picture"
        )
    found = []
    for number, cells in rows[1:]:
        try:
            row = dict(zip(names, cells, strict=True))
            at = np.array([float(row[axis].replace(",", ".") if delimiter == ";" else row[axis]) for axis in "xy"])
            if not np.isfinite(at).all():
                raise ValueError
        except ValueError:
            raise InputError(
                f"{table}, line {number}: expected {len(names)} cells, with x and y as plain numbers"
            ) from None
        if not (picture := table.parent / row["file"].replace("\\", "/")).is_file():
            raise InputError(f"{table}, line {number}: there is no {picture}")
        found.append((picture, at))
    return found

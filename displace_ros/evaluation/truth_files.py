"""Read truth as users have it: pairs, a matrix, poses or satellite fixes."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError
from scipy.sparse import issparse

from displace_ros.errors import InputError
from displace_ros.evaluation.timeline import Timeline
from displace_ros.evaluation.truth import Truth, listed, located
from displace_ros.inputs.files import read_trajectory
from displace_ros.inputs.pictures import PICTURE_SUFFIXES, read_picture
from displace_ros.inputs.text import read_table, read_text, split_fields
from displace_ros.outputs import seconds
from displace_ros.view import to_grey

_Line = tuple[str, list[str]]


def read_pairs(path: Path, timeline: Timeline, first_number: int = 0) -> Truth:
    """Two frame numbers a line. With more columns, a header names `query` and `match`."""
    header, lines = numbered_lines(path)
    named = header.count("query") == header.count("match") == 1
    columns = [header.index("query"), header.index("match")] if named else [0, 1]
    spans = timeline.query_frames if timeline.localizing else timeline.reference_frames, timeline.reference_frames
    numbers = array("q")
    for where, fields in lines:
        if len(fields) != (len(header) if named else 2):
            wanted = f"the header's {len(header)} cells" if named else "two frame numbers, `query match`"
            raise InputError(f"{where}: expected {wanted}, and found {len(fields)} cells")
        if any(cell.lower() in ("0", "false", "no") for at, cell in enumerate(fields) if at not in columns):
            raise InputError(f"{where}: another column may say that this pair is false; list only the true pairs")
        for column, span in zip(columns, spans, strict=True):
            numbers.append(_frame_number(where, fields[column], first_number, span))
    if not numbers:
        raise InputError(f"{path} lists no pairs")
    queries, matches = np.reshape(numbers, (-1, 2)).T
    return listed(timeline, queries, matches, f"the {len(queries)} pairs of {path.name}")


def _frame_number(where: str, cell: str, first_number: int, span: range) -> int:
    # numpy.savetxt writes 4.600e+02, but 1.062 is no frame, and 1.000 may be a thousand.
    value = float(cell) if re.fullmatch(r"\+?\d{1,12}(\.0{1,2}|\.0{4,}|(\.\d+)?[eE]\+?\d\d?)?", cell) else 0.5
    if not value.is_integer():
        raise InputError(f"{where}: {cell} is not a frame number")
    if (number := int(value) - first_number) not in span:
        hint = "; if the file counts from 1, give --first-number 1" if number == span.stop and not first_number else ""
        raise InputError(f"{where}: there is no frame {number}; they run from {span.start} to {span.stop - 1}{hint}")
    return number


def numbered_lines(path: Path) -> tuple[list[str], Iterator[_Line]]:
    """The last line of words before the numbers, in lower case, and the lines from there on."""
    # numpy.savetxt writes its header as a comment.
    comment = re.match(r"(?:\s*#(.*))*", read_text(path))
    header = split_fields(comment[1].lower()) if comment and comment[1] else []
    lines = read_table(path)

    def rest(first: _Line) -> Iterator[_Line]:
        data = (line for line in chain([first], lines) if [cell.lower() for cell in line[1]] != header)
        for count, (where, fields) in enumerate(data):
            # pandas numbers the lines in a column that has no name.
            indexed = len(fields) - 1 == len(header) > 1 and fields[0] == str(count)
            yield where, fields[indexed:]

    for line in lines:
        if 2 * sum(bool(re.fullmatch(r"[-+.\deE]*\d", cell)) for cell in line[1]) >= len(line[1]):
            return header, rest(line)
        header = [cell.lower() for cell in line[1]]
    return header, iter(())


def read_matrix(path: Path, timeline: Timeline) -> Truth:
    """A row for each query and a column for each match: all the frames, or the last input against those before it."""
    shape, (rows, columns, values) = _cells(path)
    if len(set(np.unique(values).tolist())) > 1 or not np.isin(values, (1, 255)).all():
        raise InputError(f"{path} must hold only 0 and 1, or black and white; it has {values[values != 1][0]:g}")
    frames, last = timeline.reference_frames.stop, timeline.input_starts[-1]
    first_queries = (
        {(len(timeline.query_frames), frames): timeline.query_frames.start}
        if timeline.localizing
        else {(frames, frames): 0} | ({(frames - last, last): last} if last else {})
    )
    if shape not in first_queries and shape[::-1] in first_queries:
        shape, rows, columns = shape[::-1], columns, rows
    if shape not in first_queries:
        fitting = " or ".join(f"{height}x{width}" for height, width in first_queries)
        raise InputError(f"{path} is {shape[0]}x{shape[1]}; for this run's frames it must be {fitting}")
    return listed(timeline, rows + first_queries[shape], columns, f"the {shape[0]}x{shape[1]} matrix {path.name}")


def _cells(path: Path) -> tuple[tuple[int, ...], Sequence[np.ndarray]]:
    """A matrix's shape, and the rows, columns and values of its cells that are not 0."""
    suffix = path.suffix.lower()
    readers: dict[str, Callable[[Path], np.ndarray]] = {".npy": read_array, ".mat": _matlab_matrix}
    matrix = to_grey(read_picture(path)) if suffix in PICTURE_SUFFIXES else readers.get(suffix, _text_matrix)(path)
    rows, columns = matrix.nonzero()
    return matrix.shape, (rows, columns, np.ravel(matrix[rows, columns]) if len(rows) else rows)


def read_array(path: Path) -> np.ndarray:
    """A table of numbers from a .npy file, which stays on disk."""
    try:
        table = np.lib.format.open_memmap(path.expanduser(), "r")
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not an array of numbers saved by numpy.save") from error
    if table.ndim != 2 or table.dtype.kind not in "biuf" or not table.size:
        raise InputError(f"{path} must hold a table of numbers; it holds {table.dtype} {table.shape}")
    return table


def _matlab_matrix(path: Path) -> np.ndarray:
    try:
        with path.expanduser().open("rb") as file:
            tables = {name: value for name, value in loadmat(file).items() if getattr(value, "ndim", 0) == 2}
    except (MatReadError, NotImplementedError, ValueError, IndexError) as error:
        raise InputError(f"{path} cannot be read; save it from MATLAB with -v7") from error
    found = [table for table in tables.values() if min(table.shape) > 1 and table.dtype.kind in "biuf"]
    if len(found) != 1:
        raise InputError(f"{path} must hold one matrix; it has {', '.join(tables) or 'none'}")
    return found[0].tocsr() if issparse(found[0]) else found[0]


def _text_matrix(path: Path) -> np.ndarray:
    rows: list[np.ndarray] = []
    for where, fields in numbered_lines(path)[1]:
        try:
            row = np.array(fields, float)
        except ValueError:
            row = np.array([np.nan])
        if not np.isin(row, (0, 1)).all() or (rows and len(row) != len(rows[0])):
            raise InputError(f"{where}: a matrix's lines hold only 0 and 1, and equally many; it takes no row names")
        rows.append(row.astype(bool))
    if not rows:
        raise InputError(f"{path} holds no numbers")
    return np.array(rows)


def read_poses(paths: Sequence[Path], timeline: Timeline, distance_m: float, angle_deg: float) -> Truth:
    def poses_at(path: Path, stamps_ns: np.ndarray) -> np.ndarray:
        poses = map(read_trajectory(path).at, stamps_ns.tolist())
        return np.array([np.full((4, 4), np.nan) if pose is None else pose for pose in poses])

    poses = by_stamp(paths, timeline, poses_at)
    names = " and ".join(path.name for path in paths)
    truth = located(f"the poses of {names}", poses[:, :3, 3], poses[:, :3, 2], distance_m, angle_deg)
    return replace(truth, positions=poses[:, :3, 3], poses=poses)


def by_stamp(paths: Sequence[Path], timeline: Timeline, read: Callable[[Path, np.ndarray], np.ndarray]) -> np.ndarray:
    """What `read` gives for each row's stamp, from one file for all, or from one for each traversal."""
    stamps_ns, which = timeline.rows["stamp_ns"], np.unique(timeline.traversals[0], return_inverse=True)[1]
    traversals = which.max() + 1
    if len(paths) not in (1, traversals):
        raise InputError(f"give one file of truth, or one for each of the {traversals} traversals; not {len(paths)}")
    if len(paths) == 1 and len(np.unique(stamps_ns)) < len(np.unique(np.column_stack([which, stamps_ns]), axis=0)):
        raise InputError(f"the traversals repeat each other's stamps, so give {traversals} files: one for each")
    groups = [np.flatnonzero(which == index) for index in range(traversals)] if paths[1:] else [np.arange(len(which))]
    parts = [read(path, stamps_ns[rows]) for path, rows in zip(paths, groups, strict=True)]
    for path, rows, part in zip(paths, groups, parts, strict=True):
        if np.isnan(part).all():
            span = " to ".join(seconds(int(stamp)) for stamp in (stamps_ns[rows].min(), stamps_ns[rows].max()))
            raise InputError(f"{path} has nothing at the keyframes' stamps, which run from {span} s")
    return np.concatenate(parts)[np.argsort(np.concatenate(groups))]

import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_matrix

from displace_ros.errors import InputError
from displace_ros.evaluation.gps import read_gps
from displace_ros.evaluation.protocol import Gap, Protocol
from displace_ros.evaluation.truth_files import read_matrix, read_pairs, read_poses

PAIRS = [(6, 0), (7, 1), (7, 2), (9, 5)]


def pairs_of(timeline, truth, gap=0):
    protocol = Protocol(timeline, truth, Gap(gap))
    return [(row, match) for row in range(len(timeline)) for match in protocol.true_matches(row).tolist()]


def saved(folder, text, name="truth.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        "6 0\n7 1\n7 2\n9 5",
        "\ufeffQuery;Match\r\n6;0\r\n\r\n7;1\r\n;\r\n7;2\r\n9;5\r\n",
        'Loops of run 3\n"match","query"\n0,6\n1,7\n2,7\n5,9\n5,9\n',
        "# query match\n6.000e+00 0.000e+00\n7.0 1.0\n7 2\n9 5\n",
        ",query,match\n0,6,0\n1,7,1\n2,7,2\n3,9,5\n",
        "note,match,query\ndoor,0,6\nhall,1,7\nhall,2,7\nyard,5,9\n",
    ],
)
def test_pairs_are_read_as_people_save_them(timeline_of, tmp_path, text):
    assert pairs_of(timeline_of(10), read_pairs(saved(tmp_path, text), timeline_of(10))) == PAIRS


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("query,match\n", "lists no pairs"),
        ("7,1\n10,6\n", "line 2: there is no frame 10; they run from 0 to 9; if the file counts from 1"),
        ("7,1\n8,1.5\n", "line 2: 1.5 is not a frame number"),
        ("7,1\n1.000,1\n", "1.000 is not a frame number"),
        ("7,1,1\n", "expected two frame numbers"),
        ("query,match,loop\n7,1,1\n8,1,0\n", "line 3: another column may say that this pair is false"),
    ],
)
def test_pairs_that_are_wrong_or_ambiguous_are_refused_by_line(timeline_of, tmp_path, text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        read_pairs(saved(tmp_path, text), timeline_of(10))


def test_pairs_may_count_from_one(timeline_of, tmp_path):
    path = saved(tmp_path, "".join(f"{query + 1} {match + 1}\n" for query, match in PAIRS))
    assert pairs_of(timeline_of(10), read_pairs(path, timeline_of(10), first_number=1)) == PAIRS


SAVERS = {
    "m.npy": np.save,
    "m.txt": np.savetxt,
    "m.csv": lambda path, matrix: np.savetxt(path, matrix, "%d", ","),
    "m.mat": lambda path, matrix: savemat(path, {"truth": matrix.astype(float), "frames": 10}),
    "sparse.mat": lambda path, matrix: savemat(path, {"truth": csc_matrix(matrix)}),
    "m.png": lambda path, matrix: cv2.imwrite(str(path), 255 * matrix.astype(np.uint8)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_matrix_is_any_triangle_or_one_traversal_against_the_other(timeline_of, tmp_path, name):
    timeline, lower = timeline_of(6, 4), np.zeros((10, 10), bool)
    lower[tuple(np.array(PAIRS).T)] = True
    for matrix in (lower, lower.T, lower | lower.T | np.eye(10, dtype=bool), lower[6:, :6], lower[6:, :6].T):
        SAVERS[name](tmp_path / name, matrix)
        assert pairs_of(timeline, read_matrix(tmp_path / name, timeline)) == PAIRS


@pytest.mark.parametrize(
    ("matrix", "said"),
    [
        (np.eye(9), "is 9x9; for this run's frames it must be 10x10 or 4x6"),
        (np.eye(10) * 0.7, "only 0 and 1"),
        (np.ones(10), "a table of numbers"),
        (np.array([[None]]), "not an array of numbers"),
    ],
)
def test_a_matrix_of_another_size_or_kind_is_refused(timeline_of, tmp_path, matrix, said):
    np.save(tmp_path / "m.npy", matrix)
    with pytest.raises(InputError, match=said):
        read_matrix(tmp_path / "m.npy", timeline_of(6, 4))


def test_traversals_that_share_stamps_need_a_trajectory_each(timeline_of, tmp_path):
    timeline = timeline_of(3, 3)
    timeline.rows["stamp_ns"] %= 3 * 10**9
    paths = [
        saved(tmp_path, "".join(f"{stamp} {x} 0 0 0 0 0 1\n" for stamp, x in enumerate(xs)), name)
        for name, xs in (("a.txt", (0, 10, 20)), ("b.txt", (20, 30, 0)))
    ]
    assert pairs_of(timeline, read_poses(paths, timeline, 1, 30)) == [(3, 2), (5, 0)]
    with pytest.raises(InputError, match="give 2 files"):
        read_poses(paths[:1], timeline, 1, 30)
    later = replace(timeline, rows=timeline_of(3, 3).rows)
    with pytest.raises(InputError, match=r"b\.txt has nothing at the keyframes' stamps"):
        read_poses(paths, later, 1, 30)


@pytest.mark.parametrize("header", ["time,lon,lat", "# stamp longitude latitude"])
def test_fixes_give_metres_and_a_course_across_the_date_line(timeline_of, tmp_path, header):
    # At 60 degrees north, a degree of longitude is 55.8 km: east in steps of 10 m, back, and east again.
    longitudes = (179.9998 + np.array([0, 1, 2, 3, 2, 1, 0, 1, 2, 3]) * 10 / 55_800 + 180) % 360 - 180
    lines = [f"{stamp},{longitude:.9f},60" for stamp, longitude in enumerate(longitudes)]
    path, timeline = saved(tmp_path, "\n".join([header, *lines, "20,0,0"])), timeline_of(21)
    truth = read_gps([path], timeline, 2, 30)
    assert np.ptp(truth.positions[:10], axis=0) == pytest.approx([30, 0, 0], abs=0.02)
    assert pairs_of(timeline, truth) == [(6, 0), (7, 1), (8, 2)] and not truth.known[10:].any()
    assert (5, 1) in pairs_of(timeline, read_gps([path], timeline, 2, 180))


@pytest.mark.parametrize(
    ("text", "said"),
    [("0,48.1,11.5\n", "needs a header"), ("stamp,lat,lon\n0,4807.0,1131.0\n", "line 2: 4807.0 and 1131.0 are no")],
)
def test_fixes_that_cannot_be_trusted_are_refused(timeline_of, tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read_gps([saved(tmp_path, text)], timeline_of(3), 5, 180)

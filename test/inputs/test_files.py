import cv2
import numpy as np
import pytest

from displace_ros.errors import InputError
from displace_ros.inputs.files import read_camera, read_trajectory
from displace_ros.inputs.folders import Folder
from support import SMALL, lap, write_tum


def saved(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    return tmp_path / "file"


@pytest.mark.parametrize(
    "text",
    [
        "# a comment\n1305031229.528748 1.5 2 3 0 0 0 1\n",
        "\ufefftimestamp,tx,ty,tz,qx,qy,qz,qw\r\n1305031229.528748,1.5,2,3,0,0,0,1\r\n,,,,,,,\r\n",
        "1305031229,528748;1,5;2;3;0;0;0;1",
        "  1.305031229528748e9\t1.5\t2\t3\t0\t0\t0\t1  # start\n\n",
    ],
)
def test_a_trajectory_is_read_as_people_save_it(tmp_path, text):
    path = read_trajectory(saved(tmp_path, text))
    assert path.stamps_ns == [1305031229528748000] and list(path.poses[0][:3, 3]) == [1.5, 2, 3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0 0 0 0 0 0 0 1\n1 0 0 0 0 0 1", "line 2: expected the 8 numbers"),
        ("0 nan 0 0 0 0 0 1", "line 1: .*finite"),
        ("0 0 0 0 0 0 0 1\n0 5 0 0 0 0 0 1", "another pose for the stamp 0"),
        ("stamp x y z qw qx qy qz\n0 0 0 0 1 0 0 0", "in that order"),
        ("1403636579763555584 0 0 0 0 0 0 1", "not a time in seconds"),
        ("", "no poses"),
    ],
)
def test_an_ambiguous_trajectory_is_refused(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read_trajectory(saved(tmp_path, text))


def test_a_calibration_is_read_or_its_fault_named(tmp_path):
    text = (write_tum(tmp_path / "in", lap()[:1]) / "camera.yaml").read_text()
    assert np.array_equal(read_camera(saved(tmp_path, text.replace("\n", "\r\n"))).matrix, SMALL.matrix)
    for bad, said in (
        (text.replace("plumb_bob", "fov"), "'fov' is none of"),
        (text.replace("image_width", "w"), "no 'image_width'"),
    ):
        with pytest.raises(InputError, match=said):
            read_camera(saved(tmp_path, bad))


def test_pictures_come_in_natural_order_and_stray_files_are_ignored(tmp_path):
    for value, name in enumerate(["Frame2.PNG", "frame10.png", "frame11.JPG"]):
        (tmp_path / name).write_bytes(cv2.imencode(".png", np.full((4, 4), value, np.uint8))[1].tobytes())
    for name in ("._frame2.png", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("stray")
    assert [(frame.stamp_ns // 10**9, frame.load().image[0, 0]) for frame in Folder(tmp_path)] == [
        (0, 0),
        (1, 1),
        (2, 2),
    ]

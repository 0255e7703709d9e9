from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from displace_ros.errors import InputError
from displace_ros.geometry import rigid
from displace_ros.inputs.files import read_camera, read_trajectory
from displace_ros.inputs.folders import Folder
from support import SMALL, lap, write_tum


def saved(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())
    return tmp_path / "file"


@pytest.mark.parametrize(
    "text",
    [
        "# every box at 30 Hz, in the odd room next door\n1305031229.528748 1.5 2 3 0 0 0 1\n",
        "\ufefftimestamp,tx,ty,tz,qx,qy,qz,qw\r\n1305031229.528748,1.5,2,3,0,0,0,1\r\n,,,,,,,\r\n",
        "1305031229,528748;1,5;2;3;0;0;0;1",
        "Box 7, second try at 30 Hz\n\n"
        "index,qw,qx,qy,qz,x [m],y [m],z [m],Time (s)\n0,1,0,0,0,1.5,2,3,1305031229.528748",
        "# format: time x y z qw qx qy qz\n1305031229.528748 1.5 2 3 1 0 0 0",
        "%time,field.header.stamp,position.x,position.y,position.z,orientation.x,orientation.y,orientation.z,"
        "orientation.w\n7,1305031229528748000,1.5,2,3,0,0,0,1",
        "1305031229,528748\t1,5\t2\t3\t0\t0\t0\t1",
        '"1305031229,528748","1,5",2,3,0,0,0,1',
        "  1.305031229528748e9\t1.5\t2\t3\t0\t0\t0\t1  # start\n\n",
    ],
)
def test_a_trajectory_is_read_as_people_save_it(tmp_path, text):
    path = read_trajectory(saved(tmp_path, text))
    assert path.stamps_ns == [1305031229528748000] and np.array_equal(path.poses[0], rigid(np.eye(3), [1.5, 2, 3]))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("0 0 0 0 0 0 0 1\n1 0 0 0 0 0 1", "line 2: expected the 8 numbers"),
        ("0 nan 0 0 0 0 0 1", "line 1: .*finite"),
        ("0 0 0 0 0 0 0 1\n0 5 0 0 0 0 0 1", "another pose for the stamp 0"),
        ("stamp x y z roll pitch yaw v\n0 0 0 0 1 0 0 0", "header must name the columns"),
        ("stamp,x,y,z,qx,qy,qz,qw\n0,0,,0,0,0,0,1", "line 2: expected the 8 fields"),
        ("1 0 0 0 0 1 0 0 0 0 1 0", "KITTI's 12 numbers.*times.txt"),
        ("1403636579763555584 0 0 0 0 0 0 1", "not a time in seconds"),
        ("0 0 0 0 0 0 0 1\n#N/A 0 0 0 0 0 0 1", "line 2: the stamp #N/A"),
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


K, D = "[230, 0, 159.5, 0, 230, 119.5, 0, 0, 1]", "[0.1, 0, 0, 0]"
OPENCV = (
    "%YAML:1.0\n---\nimage_width: 320\nimage_height: 240\n"
    f"camera_matrix: !!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n  data: {K}\n"
    f"distortion_coefficients: !!opencv-matrix\n  rows: 4\n  cols: 1\n  dt: d\n  data: {D}\n"
)
ECHO = f"height: 240\nwidth: 320\ndistortion_model: plumb_bob\nd: {D}\nk: {K}\n---\n"
KALIBR = (
    "cam0:\n  camera_model: pinhole\n  intrinsics: [230, 230, 159.5, 119.5]\n  resolution: [320, 240]\n"
    f"  distortion_model: radtan\n  distortion_coeffs: {D}\n"
)


@pytest.mark.parametrize("text", [OPENCV, f"header: 1\n{ECHO}header: 2\n{ECHO}", KALIBR])
def test_other_tools_calibrations_give_the_same_camera(tmp_path, text):
    assert read_camera(saved(tmp_path, text)) == replace(SMALL, distortion=(0.1, 0, 0, 0))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ECHO.replace(K, "[230, 0, 0, 0, 230, 0, 159.5, 119.5, 1]"), "row by row"),
        (ECHO + ECHO.replace("230", "240"), "several documents"),
        (OPENCV.replace("0.1", "0,1"), "4x1 matrix has 5 numbers"),
        (KALIBR.replace("pinhole", "omni"), "only pinhole"),
        ("#" * (2 << 20), "limit for such a file is 1 MiB"),
    ],
    ids=["transposed", "two", "decimal comma", "omni", "huge"],
)
def test_a_calibration_that_could_be_misread_is_refused(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        read_camera(saved(tmp_path, text))


def test_a_phones_turned_picture_is_upright(tmp_path):
    picture, exif = lap()[0].image, Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(picture)[..., ::-1]).save(tmp_path / "a.jpg", exif=exif, quality=95)
    (frame,) = Folder(tmp_path / "a.jpg")
    assert cv2.absdiff(frame.load().image, picture).mean() < 5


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

"""Datasets' folders and videos."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from displace_ros.errors import FrameError, InputError
from displace_ros.evaluation.scene import render
from displace_ros.geometry import inverse, rigid, to_xyz_quaternion
from displace_ros.inputs import pictures
from displace_ros.inputs.files import read_trajectory
from displace_ros.inputs.recordings import open_recording
from displace_ros.params import RecognizerParams
from streams import MOUNT
from support import SMALL, WALLS, lap, write_tum

START_NS = 1403636579763555584


def load(path):
    """After they have all been yielded, and on another thread."""
    recording = open_recording(path, RecognizerParams())
    with ThreadPoolExecutor(1) as pool:
        found = list(pool.map(lambda frame: frame.load(), list(recording)))
    assert len(found) == len(recording) and all(got.odom_T_camera is None for got in found)
    return found


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content) if isinstance(content, str) else cv2.imwrite(str(path), content)


def words(numbers):
    return " ".join(f"{number:e}" for number in np.ravel(numbers))


def test_tum_has_depth_and_never_its_ground_truth(tmp_path, caplog):
    folder = write_tum(tmp_path, lap()[:3])
    (folder / "poses.txt").rename(folder / "groundtruth.txt")
    (folder / "depth/2.png").unlink()
    first, _, last = load(folder)
    assert np.median(abs(first.depth_m - lap()[0].depth_m)) < 0.001 and last.depth_m is None and "2.png" in caplog.text


@pytest.mark.parametrize("left", [0, 2])
def test_kitti_has_stamps_intrinsics_and_stereo(tmp_path, left):
    folder, sent = tmp_path / "sequences/05", lap()[:3]
    offsets_m = {"P0": 0, "P1": 0.54, "P2": -0.06, "P3": 0.48, "Tr": 0}
    lines = [f"{name}: {words(np.c_[SMALL.matrix, [-SMALL.fx * x, 0, 0]])}\n" for name, x in offsets_m.items()]
    save(folder / "calib.txt", "".join(lines))
    save(folder / "times.txt", "0.000000e+00\n1.037359e-01\n2.073381e-01\n")
    save(tmp_path / "poses/05.txt", "".join(words(one.odom_T_camera[:3]) + "\n" for one in sent))
    for index in (0, 2):
        save(folder / f"image_{left}/{index:06}.png", sent[index].image)
        save(folder / f"image_{left + 1}/{index:06}.png", sent[1].image)
    _, got = load(folder)
    assert (got.stamp_ns, got.camera, got.stereo.baseline_m) == (207338100, SMALL, pytest.approx(0.54))
    assert np.array_equal(got.image, sent[2].image) and np.array_equal(got.stereo.right, sent[1].image)
    truth = read_trajectory(tmp_path / "poses/05.txt")
    np.testing.assert_allclose(truth.at(got.stamp_ns), sent[2].odom_T_camera, atol=1e-5)
    save(folder / "times.txt", "0\n")
    with pytest.raises(InputError, match=r"has 1 stamps, and none for 000002\.png"):
        load(folder)


def distorted(camera, world_T_camera):
    wide = replace(camera, fx=0.75 * camera.fx, fy=0.75 * camera.fy, distortion=())
    rays = camera.rays(np.indices((240, 320))[::-1].reshape(2, -1).T)
    pixels = wide.project(rays).reshape(240, 320, 2).astype(np.float32)
    return [cv2.remap(one, pixels, None, cv2.INTER_LINEAR) for one in render(WALLS, world_T_camera, wide)]


def test_euroc_has_stamps_intrinsics_and_depth_from_its_raw_pair(tmp_path):
    pose, camera = lap()[10].odom_T_camera, replace(SMALL, distortion=(-0.28, 0.07, 0.0, 0.0))
    left_T_right = rigid(Rotation.from_rotvec([0.015, -0.01, 0.01]).as_matrix(), [0.2, 0.004, 0.006])
    for name, own, left_T_own in (("cam0", camera, np.eye(4)), ("cam1", replace(camera, cx=168.0), left_T_right)):
        folder = tmp_path / "mav0" / name
        save(folder / f"data/{START_NS}.png", distorted(own, pose @ left_T_own)[0])
        save(folder / "data.csv", f"#timestamp [ns],filename\r\n{START_NS},{START_NS}.png\r\n")
        save(
            folder / "sensor.yaml",
            f"%YAML:1.0\nT_BS:\n  cols: 4\n  rows: 4\n  data: {(MOUNT @ left_T_own).ravel().tolist()}\n"
            f"resolution: [320, 240]\ncamera_model: pinhole\nintrinsics: [230, 230, {own.cx}, 119.5] #fu, fv, cu, cv\n"
            f"distortion_model: radial-tangential\ndistortion_coefficients: {list(own.distortion)}\n",
        )
    *position, qx, qy, qz, qw = to_xyz_quaternion(pose @ inverse(MOUNT))
    save(
        truth := tmp_path / "mav0/state_groundtruth_estimate0/data.csv",
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z [], "
        f"v_RS_R_x [m s^-1]\n{','.join(map(str, [START_NS, *position, qw, qx, qy, qz, 0]))}\n",
    )
    for entrance in (tmp_path, tmp_path / "mav0", tmp_path / "mav0/cam0"):
        (got,) = load(entrance)
        assert (got.stamp_ns, got.camera) == (START_NS, camera)
    true_m = distorted(camera, pose)[1]
    known = (got.depth_m > 0) & (true_m > 0)
    assert known.mean() > 0.3 and np.median(abs(got.depth_m[known] / true_m[known] - 1)) < 0.02
    np.testing.assert_allclose(read_trajectory(truth).at(START_NS), pose, atol=1e-9)


def write_video(path, codec):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 5, (320, 240))
    for keyframe in lap()[:12]:
        writer.write(keyframe.image)
    writer.release()
    return path


@pytest.mark.parametrize(("name", "codec"), [("walk.MP4", "mp4v"), ("walk.avi", "MJPG"), ("walk.mkv", "mp4v")])
def test_a_video_gives_its_pictures_at_its_own_times(tmp_path, name, codec, caplog):
    found = load(write_video(tmp_path / name, codec))
    assert [got.stamp_ns for got in found] == [index * 200_000_000 for index in range(12)] and not caplog.text
    assert all(cv2.absdiff(got.image, sent.image).mean() < 8 for got, sent in zip(found, lap(), strict=False))


def test_a_video_that_is_cut_short_gives_what_it_has_or_says_why_not(tmp_path):
    for name, codec in (("walk.avi", "MJPG"), ("walk.mp4", "mp4v")):
        path = write_video(tmp_path / name, codec)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 3 < len(load(tmp_path / "walk.avi")) < 9
    with pytest.raises(InputError, match="never finished"):
        load(tmp_path / "walk.mp4")


def test_a_video_or_a_file_past_the_limits_is_refused(tmp_path, monkeypatch):
    save(tmp_path / "a.png", lap()[0].image)
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    monkeypatch.setattr(pictures, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="1,000 pixels; this is 320x240"):
        load(write_video(tmp_path / "walk.avi", "MJPG"))
    with pytest.raises(FrameError, match="larger than"):
        load(tmp_path / "a.png")

import json
import re

import cv2
import numpy as np
import pytest

from displace_ros.evaluation.scene import DUSK
from displace_ros.geometry import from_xyz_quaternion, inverse
from displace_ros.inputs.files import read_trajectory
from support import displace, driver_messages, error, lap, read_rows, refusal, succeed, write_bag, write_tum

DAY, AGAIN = lap()[:16], lap(1.1, 0.3, DUSK, 1000)[:12]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A map of two sessions, made in two runs."""
    root = tmp_path_factory.mktemp("site")
    for name, keyframes in (("day", DAY), ("dusk", AGAIN)):
        folder = write_tum(root / name, keyframes)
        succeed(
            "replay",
            folder,
            "--out",
            root / f"{name}-out",
            "--map",
            root / "map.db",
            "--camera",
            folder / "camera.yaml",
            "--poses",
            folder / "poses.txt",
        )
    return root


def test_numbers_go_on_in_a_map_and_loops_carry_the_query_in_the_match(site):
    assert (site / "dusk-out/loops.csv").read_text().startswith("query,match,score,accepted,reason,")
    rows = read_rows(site / "dusk-out/loops.csv")
    accepted = [row for row in rows if row["accepted"] == "1"]
    summary = json.loads((site / "dusk-out/summary.json").read_text())
    assert (summary["frames"], summary["loops"]) == (12, len(accepted)) and len(accepted) >= 10
    assert all((row["reason"] == "accepted") == (row in accepted) for row in rows)
    for row in accepted:
        true = inverse(DAY[int(row["match"])].odom_T_camera) @ AGAIN[int(row["query"]) - 16].odom_T_camera
        assert error(
            from_xyz_quaternion([float(row[name]) for name in ("tx", "ty", "tz", "qx", "qy", "qz", "qw")]), true
        ) < (0.05, 1)


def test_two_replays_give_identical_files(site, tmp_path):
    for name in "ab":
        succeed("replay", site / "day", site / "dusk", "--out", tmp_path / name, "--camera", site / "day/camera.yaml")
    files = "loops.csv", "keyframes.csv", "summary.json"
    first, second = ({file: (tmp_path / name / file).read_bytes() for file in files} for name in "ab")
    assert first == second and b",accepted," in first["loops.csv"].partition(b"\n")[2]


def test_localize_writes_poses_at_the_frames_stamps(site, tmp_path):
    before, queries = (site / "map.db").read_bytes(), lap(1.7, -0.3, start_s=5000.25)[:7]
    folder = write_tum(tmp_path / "query", queries)
    succeed("localize", folder, "--out", tmp_path, "--map", site / "map.db", "--camera", folder / "camera.yaml")
    found = read_trajectory(tmp_path / "poses.txt")
    assert found.stamps_ns == [one.stamp_ns for one in queries] and (site / "map.db").read_bytes() == before
    assert all(error(pose, one.odom_T_camera) < (0.05, 1) for pose, one in zip(found.poses, queries, strict=True))


def test_map_show_check_export_and_remove(site, tmp_path):
    path = tmp_path / "map.db"
    path.write_bytes((site / "map.db").read_bytes())
    assert "28 keyframes" in succeed("map", "check", path) and "dusk" in succeed("map", "show", path)
    succeed("map", "export", path, "--poses", tmp_path / "poses.txt", "--g2o", tmp_path / "graph.g2o")
    poses = read_trajectory(tmp_path / "poses.txt").poses
    assert all(error(pose, one.odom_T_camera) < (0.05, 1) for pose, one in zip(poses, DAY + AGAIN, strict=True))
    edges = [
        line.split()[1:]
        for line in (tmp_path / "graph.g2o").read_text().splitlines()
        if line.startswith("EDGE_SE3:QUAT")
    ]
    assert len(edges) >= 15 + 11 + 10
    for start, end, *numbers in edges:
        assert error(
            from_xyz_quaternion(np.array(numbers[:7], float)), inverse(poses[int(start)]) @ poses[int(end)]
        ) < (0.05, 1)
        information = np.zeros((6, 6))
        information[np.triu_indices(6)] = np.array(numbers[7:], float)
        assert np.linalg.eigvalsh(information, "U").min() > 0
    assert "will not be overwritten" in refusal("map", "export", path, "--poses", path)
    assert "it has 1, 2" in refusal("map", "remove-session", path, 7)
    succeed("map", "remove-session", path, 1)
    assert (
        "12 keyframes" in succeed("map", "check", path) and path.stat().st_size < (site / "map.db").stat().st_size / 1.5
    )


def test_a_map_is_an_input_that_rebuilds_itself(site, tmp_path):
    succeed("replay", site / "map.db", "--out", tmp_path, "--map", tmp_path / "new.db")
    rows = [row for row in read_rows(tmp_path / "loops.csv") if row["accepted"] == "1"]
    # The map has no picture of a revisit that added nothing.
    revisits = [row for row in read_rows(tmp_path / "keyframes.csv") if row["session"] == "2"]
    assert len(rows) == len(revisits) >= 5 and {row["pose"] for row in rows} == {"metric"}
    assert "both an input and the map" in refusal(
        "replay", site / "map.db", "--out", tmp_path, "--map", site / "map.db"
    )


def test_an_undecodable_frame_is_counted_and_keeps_its_number(tmp_path):
    for index, keyframe in enumerate(DAY[:4]):
        cv2.imwrite(str(tmp_path / f"{index}.jpg"), keyframe.image)
    (tmp_path / "1.jpg").write_bytes((tmp_path / "1.jpg").read_bytes()[:3000])
    done = displace("replay", tmp_path, "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert "1.jpg" in done.stderr and (summary["frames"], summary["undecodable"]) == (3, 1)
    assert [row["frame"] for row in read_rows(tmp_path / "out/keyframes.csv")] == ["0", "2", "3"]


def test_a_robots_parameter_file_does_not_get_its_map_extended(site, tmp_path):
    (tmp_path / "robot.yaml").write_text(f"/**:\n  ros__parameters:\n    map_file: {tmp_path / 'robot.db'}\n")
    succeed("replay", write_tum(tmp_path / "in", DAY[:1]), "--out", tmp_path, "--params-file", tmp_path / "robot.yaml")
    assert not (tmp_path / "robot.db").exists()


def test_bad_input_gets_one_message_and_makes_no_map(site, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/0.png").write_text("no picture")
    (tmp_path / "broken.mcap").write_text("no bag")
    (tmp_path / "wide.yaml").write_text((site / "day/camera.yaml").read_text().replace("320", "424"))
    bag = write_bag(tmp_path / "bag", driver_messages(DAY[:1]))
    for arguments, said in (
        ([tmp_path / "[missing]"], "[missing] does not exist"),
        ([site / "day", tmp_path / "empty"], "holds no pictures"),
        ([tmp_path / "broken"], "no picture of broken can be decoded"),
        ([tmp_path / "broken.mcap"], "cannot read the bag"),
        ([bag, "--image-topic", "/rgb"], "it has /cam/depth/image, /cam/image_raw"),
        ([bag, "-p", "min_scor:=0.9"], "did you mean min_score"),
        ([site / "day", "--camera", tmp_path / "wide.yaml"], "424x240"),
        ([site / "day", "--poses", site / "dusk/poses.txt"], "no pose has the stamp"),
    ):
        assert said in refusal("replay", *arguments, "--out", tmp_path / "out", "--map", tmp_path / "map.db")
    assert "there is no map" in refusal(
        "localize", site / "day", "--out", tmp_path / "out", "--map", tmp_path / "map.db"
    )
    assert not (tmp_path / "map.db").exists()


def test_the_demo_closes_the_loop_and_draws_it(tmp_path):
    said = succeed("demo", "--out", tmp_path)
    assert "over DDS" in said and "with 0 false" in said and int(said.splitlines()[1].split()[0]) >= 45
    driven, corrected = map(float, re.findall(r"by ([\d.]+) m[;,]", said))
    assert corrected < driven / 5
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 30

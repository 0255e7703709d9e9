import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from displace_ros.errors import DisplaceError
from displace_ros.geometry import distance_m
from support import lap, read_rows, refusal, truth, write_tum


def results(folder):
    return {table["title"].split(",")[0]: table for table in json.loads((folder / "evaluation.json").read_text())}


def test_the_verified_row_is_what_the_runs_own_file_shows(drive, command, capsys):
    before = (drive.run / "loops.csv").read_bytes()
    command("evaluate", drive.run, *drive.truth)
    tables, said = results(drive.run), capsys.readouterr().out
    descriptor, _, verified = tables["Loops"]["rows"]
    loops = [
        (int(row["query"]), int(row["match"])) for row in read_rows(drive.run / "loops.csv") if row["accepted"] == "1"
    ]
    true = sum(distance_m(truth(drive.keyframes, *loop)) <= 2.5 for loop in loops)
    assert true >= 15 and (verified["recall"], verified["false"]) == (pytest.approx(100 * true / 19), len(loops) - true)
    (errors,) = tables["Pose error"]["rows"]
    assert errors["metric"] == len(loops) and 0 < errors["worst m"] < 0.05 and errors["worst deg"] < 1
    assert tables["Time by stage"]["rows"][0]["describe"] > 0 and (drive.run / "loops.csv").read_bytes() == before
    assert said.count("within 2.5 m, facing within 40 degrees") == 2 and "Near misses: count as false" in said
    assert "A run had this file as its odometry" in said
    # The spared keyframes have been described since, or they could not all be found.
    assert descriptor["R@5"] == 100


def test_a_run_tells_which_loops_the_gate_found_alone(drive):
    by_words = {row["query"] for row in read_rows(drive.run / "loops.csv") if row["found_by"] == "words"}
    assert len(by_words) == json.loads((drive.run / "summary.json").read_text())["network_spared"] > 0


def test_runs_and_own_descriptors_share_one_table_and_the_same_frames(drive, command, tmp_path):
    sparse = shutil.copytree(drive.run, tmp_path / "sparse")
    with closing(sqlite3.connect(sparse / "trace.db")) as sql, sql:
        sql.execute("DELETE FROM keyframes WHERE id > 51")
        sql.execute("DELETE FROM judgements WHERE query > 51")
    places = np.array([keyframe.odom_T_camera[:2, 3] for keyframe in drive.keyframes])
    np.save(tmp_path / "oracle.npy", np.exp(-np.linalg.norm(places[:, None] - places, axis=2)))
    command("evaluate", drive.run, sparse, *drive.truth, "--descriptors", tmp_path / "oracle.npy")
    table = results(sparse)["Loops"]
    assert [row.pop("run") for row in table["rows"]] == ["run"] * 3 + ["sparse"] * 3 + ["oracle.npy"]
    assert table["rows"][:3] == table["rows"][3:6] and table["rows"][6]["R@1"] == 100
    assert "52 keyframes, of which 14" in table["protocol"][1] and "5 that not every run" in table["protocol"][1]


def test_localizing_is_scored_against_the_maps_keyframes_and_can_be_tuned(drive, command, tmp_path, capsys):
    query = write_tum(tmp_path / "query", lap(1.7, -0.3, start_s=5000)[:6])
    command("localize", query, "--out", tmp_path, "--map", drive.root / "map.db", "--camera", query / "camera.yaml")
    assert "6 localized" in (tmp_path / "report.html").read_text()
    poses = [word for folder in (*drive.given[:2], query) for word in ("--poses", folder / "poses.txt")]
    command("evaluate", tmp_path, *poses, "--distance", 2.5)
    tables = results(tmp_path)
    assert tables["Loops"]["rows"][2]["recall"] == 100 and tables["Pose error"]["rows"][0]["worst m"] < 0.05
    with pytest.raises(DisplaceError, match="do not cover the same frames"):
        command("evaluate", tmp_path, drive.run, "--aligned", 1)
    command("tune", tmp_path, *poses, "--distance", 2.5, "--out", tmp_path / "tuned.yaml")
    assert "the 3 held out" in capsys.readouterr().out and "map" not in (tmp_path / "tuned.yaml").read_text()


def test_wrong_requests_are_refused_by_name(drive, command, tmp_path):
    np.save(tmp_path / "short.npy", np.ones((40, 4)))
    np.save(tmp_path / "nan.npy", np.full((57, 4), np.nan))
    (tmp_path / "trace.db").write_text("This is no database, whatever its name says.")
    for arguments, said in (
        ([drive.run], "give the truth as one of"),
        ([drive.run, "--aligned", 1, *drive.truth], "give the truth as one of"),
        ([drive.run, *drive.truth[:2]], "give --distance"),
        ([drive.run, *drive.truth[:3], "inf"], "must be finite"),
        ([drive.run, "--aligned", 1, "--angle", 5], "go with --poses or --gps"),
        ([drive.root, "--aligned", 1], "has no trace.db"),
        ([tmp_path, "--aligned", 1], "not a database"),
        ([drive.run, "--aligned", 1, "--descriptors", tmp_path / "short.npy"], "one for each of the 57 frames"),
        ([drive.run, "--aligned", 1, "--descriptors", tmp_path / "nan.npy"], "row 0 is not finite"),
    ):
        with pytest.raises(DisplaceError, match=said):
            command("evaluate", *arguments)
    assert "missing.npy" in refusal("evaluate", drive.run, "--matrix", tmp_path / "missing.npy")

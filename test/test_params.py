import re
from pathlib import Path

import pytest

from displace_ros import __version__
from displace_ros.errors import DisplaceError
from displace_ros.param_files import default_file, load_params, reference_tables
from displace_ros.params import RecognizerParams, VerifierParams

ROOT = Path(__file__).parents[1]


def load(tmp_path, text, *assignments):
    (tmp_path / "params.yaml").write_bytes(text.encode())
    return load_params(tmp_path / "params.yaml", assignments)


def test_the_shipped_file_and_the_reference_are_the_definition():
    assert (ROOT / "config/params.yaml").read_text() == default_file(), "run `displace params`"
    assert reference_tables() in (ROOT / "docs/parameters.md").read_text(), "run `displace params --markdown`"
    assert load_params(ROOT / "config/params.yaml") == (RecognizerParams(), VerifierParams())


def test_the_package_has_one_version():
    assert re.findall("<version>(.+)</version>", (ROOT / "package.xml").read_text()) == [__version__]


def test_later_settings_win_and_other_nodes_are_left_alone(tmp_path):
    text = (
        "\ufeff/**:\r\n  ros__parameters: {odometry_drift: 1, use_sim_time: true}\r\n"
        "robot:\r\n  place_recognizer:\r\n    ros__parameters: {min_loop_gap: 5, shortlist_size: 9}\r\n"
        "amcl:\r\n  ros__parameters: {alpha1: 0.2}\r\n"
    )
    recognizer, verifier = load(tmp_path, text, "min_loop_gap:=7", "min_score:=9e-1", "mask_file:=#1: a.png")
    assert (recognizer.min_loop_gap, recognizer.shortlist_size, recognizer.mask_file) == (7, 9, "#1: a.png")
    assert (recognizer.odometry_drift, verifier.odometry_drift, verifier.min_score) == (1, 1, 0.9)


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("min_loop_gapp:=3", "did you mean min_loop_gap"),
        ("min_loop_gap:=-1", "greater than or equal to 0"),
        ("min_loop_gap:=true", "valid integer"),
        ("min_score:=.nan", "min_score cannot be"),
        ("device:=gpu", "'auto', 'cpu' or 'cuda'"),
        ("base_T_camera:=[0, 0, 0, 0, 0, 0, 0]", "quaternion of length 1"),
        ("min_score=0.9", "name:=value"),
    ],
)
def test_a_bad_assignment_is_refused_with_the_reason(assignment, said):
    with pytest.raises(DisplaceError, match=said):
        load_params(None, [assignment])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("place_recognizer:\n  ros__parameters: {min_lop_gap: 3}", "did you mean min_loop_gap"),
        ("place_recogniser:\n  ros__parameters: {min_loop_gap: 3}", "did you mean place_recognizer"),
        ("place_recognizer:\n  ros_parameters: {min_loop_gap: 3}", "two underscores"),
        ("place_recognizer:\n  ros__parameters: {min_score: 0.9}", "a parameter of geometric_verifier"),
        ("amcl:\n  ros__parameters: {alpha1: 0.2}", "has no ros__parameters for"),
        ("min_score: 0.9\nmin_score: 0.8", "line 2"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, said):
    with pytest.raises(DisplaceError, match=said):
        load(tmp_path, text)

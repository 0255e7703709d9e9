from contextlib import closing
from dataclasses import replace

import cv2
import pytest

from displace_ros.errors import InputError
from displace_ros.evaluation.drives import drive
from displace_ros.evaluation.scene import DUSK, NIGHT, block, route
from displace_ros.inputs.supplied_places import places_by_position
from displace_ros.maps.map_file import MapFile
from displace_ros.retrieve.place_models import Fitted, Validation
from support import SMALL, WAYPOINTS, bare, displace, lap, loops, recognizer, refusal, run, succeed


@pytest.fixture
def path(tmp_path):
    run(bare(lap()), bare(lap(1.0, 0.3, NIGHT, 1000)), map_file=str(tmp_path / "map.db"))
    return tmp_path / "map.db"


def judged(data, validation):
    return replace(Fitted.from_bytes(data, ""), validation=validation).to_bytes()


def assert_finds_old_and_new_places(path, **params):
    elsewhere = [bare(drive(block(1)[0], route(WAYPOINTS, 1.0, left_m)[:14], camera=SMALL)) for left_m in (0, 0.3)]
    verdicts = run(bare(lap(1.0, 0.3, DUSK, 1000)[:14]), *elsewhere, map_file=str(path), **params)
    assert len(loops(verdicts[:14])) >= 13 and loops(verdicts[14:28]) == [] and len(loops(verdicts[28:])) >= 13


def test_a_consolidated_map_is_used_unless_it_validated_worse_than_none(path, caplog):
    assert "held-out pictures" in succeed("map", "consolidate", path)
    for errors, used in ((3, False), (2, True)):
        with closing(MapFile(path, "write")) as file:
            file.set_fitted("projection", judged(file.fitted("projection"), Validation(20, errors, 2)))
        caplog.clear()
        recognizer(map_file=str(path), place_scoring="closed_form").close()
        assert ("scoring by best reference" not in caplog.text) == used
    assert_finds_old_and_new_places(path, place_scoring="closed_form")


def test_a_trained_model_loads_by_a_parameter(path, tmp_path):
    target = tmp_path / "model.safetensors"
    done = displace("train", "displace", path, "--out", target, "--steps", 50)
    assert done.returncode == 0 and "validation recall@1" in done.stderr and not list(tmp_path.glob("*.checkpoint"))
    target.write_bytes(judged(target.read_bytes(), Validation(20, 0, 0)))
    assert_finds_old_and_new_places(path, place_scoring="learned", place_model=str(target))


def test_supplied_places_are_one_folder_each_whatever_the_case(tmp_path):
    path = tmp_path / "map.db"
    for name, keyframe in (("Dock/a", lap()[3]), ("dock /b", lap(1.0, 0.3, NIGHT, 1000)[3]), ("[hall]/a", lap()[20])):
        (tmp_path / "places" / name).parent.mkdir(parents=True)
        cv2.imwrite(str(tmp_path / f"places/{name}.png"), keyframe.image)
    assert "2 named places" in succeed("map", "add-places", path, tmp_path / "places")
    assert succeed("map", "add-reference", path, tmp_path / "places/Dock/a.png", "--place-of", 1).strip() == "3"
    succeed("map", "delete-reference", path, 0)
    assert [line.split() for line in succeed("map", "places", path).splitlines()[1:]] == [
        ["0", "Dock", "2", "2"],
        ["1", "[hall]", "2", "1", "3"],
    ]
    assert "no reference 0" in refusal("map", "delete-reference", path, 0)
    assert "needs 16 places" in refusal("train", "displace", path, "--out", tmp_path / "model.safetensors")
    assert "needs 8 places" in refusal("map", "consolidate", path)


@pytest.mark.parametrize(
    "text",
    [
        "file,x,y\na.png,0,0\na.png,1.5,0\na.png,3.0,0\n",
        '\ufeffY; X; File\r\n0;0;"a.png"\r\n0;1,5;a.png\r\n;;\r\n0;3,0;a.png',
    ],
)
def test_positions_form_places_that_do_not_chain(tmp_path, text):
    (tmp_path / "a.png").touch()
    (tmp_path / "places.csv").write_bytes(text.encode())
    assert [name for name, _ in places_by_position(tmp_path / "places.csv", 2)] == [
        "0.000,0.000",
        "0.000,0.000",
        "3.000,0.000",
    ]
    (tmp_path / "places.csv").write_text("file,x,y\na.png,1,5,0\n")
    with pytest.raises(InputError, match="line 2"):
        places_by_position(tmp_path / "places.csv", 2)

import cv2
import numpy as np
import pytest
import torch
from describing import in_torch, recall_at_1
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load

from displace_ros.describe.network import PlaceNetwork
from displace_ros.describe.presets import Model
from displace_ros.describe.weights import find_weights
from displace_ros.errors import InputError
from displace_ros.evaluation.scene import NIGHT
from displace_ros.training.netvlad import Settings, Trainer
from displace_ros.training.site import FAR, Site, open_site
from support import bare, lap, run, succeed

PLACES = 20


def route(passes, places=PLACES, radius=1.0):
    """Along a line, again and again."""
    along, sessions = np.tile(np.arange(places), passes), np.repeat(np.arange(passes), places)
    return Site([None] * len(along), along[:, None], 0 * sessions, sessions, radius)


def trainer(**settings):
    return Trainer(PlaceNetwork(Model.find("default"), find_weights("")), route(2), Settings(**settings))


def two_lights(seed, cells=12):
    """Feature maps of each place by day, and in a light that swamps a sixth of the channels."""
    day = torch.randn(PLACES, 1, cells, 384, generator=torch.Generator().manual_seed(seed))
    night = day.clone()
    night[..., :64] += 9 * torch.randn(PLACES, 1, cells, 64, generator=torch.Generator().manual_seed(seed + 1))
    return list(torch.cat([day, night]).half())


def errors(trained, kept):
    day, night = trained.describe_all(kept).chunk(2)
    return int(((night @ day.T).argmax(dim=1) != torch.arange(PLACES)).sum())


def test_training_on_one_stretch_helps_on_another():
    trained, seen, unseen = trainer(steps=5), two_lights(0, 100), two_lights(2, 100)
    trained.start(seen)
    before = errors(trained, unseen)
    trained.train(seen)
    assert errors(trained, unseen) < 0.5 * before


def test_the_triplets_alone_fit_the_site_and_the_pca_whitens_it():
    trained, kept = trainer(steps=0, cell_width=0), two_lights(0)
    trained.train(kept)
    before, trained = errors(trained, kept), trainer(steps=40, cell_width=0)
    trained.train(kept)
    assert errors(trained, kept) < 0.75 * before
    (whitened := trainer(steps=0, dimensions=8)).train(kept)
    spread = np.linalg.eigvalsh(np.cov(whitened.describe_all(kept).numpy().T))
    assert len(spread) == 8 and spread.max() < 3 * spread.min()


def test_a_stopped_run_resumes_to_the_same_model(tmp_path):
    def stop(step, news):
        if step == 51:
            raise KeyboardInterrupt

    kept, steps = two_lights(0), []
    with pytest.raises(KeyboardInterrupt):
        trainer(steps=53).train(kept, tmp_path / "checkpoint", stop)
    (resumed := trainer(steps=53)).train(kept, tmp_path / "checkpoint", lambda step, news: steps.append(step))
    (unbroken := trainer(steps=53)).train(kept)
    assert steps == [51, 52, 53] and resumed.to_bytes("default") == unbroken.to_bytes("default")


def test_trained_blocks_are_saved_and_leave_the_tokens_to_the_default(tmp_path):
    trained, kept = trainer(steps=2, blocks=1, cell_width=0), two_lights(0)
    trained.train(kept)
    (path := tmp_path / "tuned.safetensors").write_bytes(trained.to_bytes("default"))
    assert {name.split(".")[2] for name in load(path.read_bytes()) if name.startswith("backbone.")} == {"7"}
    model = Model.find(str(path))
    tuned, plain = (PlaceNetwork(one, find_weights("")) for one in (model, Model.find("default")))
    assert not model.gives_tokens
    assert not torch.equal(tuned.backbone.blocks[7].mlp.fc1.weight, plain.backbone.blocks[7].mlp.fc1.weight)
    image = lap()[0].image
    loaded = tuned(*map(torch.from_numpy, tuned.backbone.cutter().inputs(image)))[0][0]
    assert loaded @ trained.describe(trained.frozen_part(image)) > 0.995


@given(st.integers(2, 4), st.integers(15, 30), st.floats(0.5, 2.5))
def test_positives_are_near_and_of_other_passes_and_negatives_far(passes, places, radius):
    site = route(passes, places, radius)
    for query, others in site.positives().items():
        near, apart = np.concatenate(others), abs(site.positions - site.positions[query])[:, 0]
        assert len(others) == passes - 1 and (site.sessions[near] != site.sessions[query]).all()
        assert apart[near].max() <= radius and apart[site.far(query)].min() > FAR * radius


def test_a_site_passed_once_trains_on_neighbours():
    assert [list(near) for near in route(1).positives()[5]] == [[4, 6]]


@pytest.mark.parametrize(
    ("site", "settings", "message"),
    [
        (route(2, radius=10), {}, "change --radius"),
        (route(2), {"blocks": 9}, "this backbone has 8"),
        (route(2), {"dimensions": 21}, "twice as many pictures"),
    ],
)
def test_what_cannot_work_is_refused_before_any_picture_is_read(site, settings, message):
    with pytest.raises(InputError, match=message):
        Trainer(PlaceNetwork(Model.find("default"), find_weights("")), site, Settings(**settings))


@pytest.mark.parametrize("posed", [True, False])
def test_a_map_gives_positions_by_its_poses_or_by_its_loops(tmp_path, posed):
    laps = [one[:16] if posed else bare(one[:16]) for one in (lap(), lap(1.0, 0.3, NIGHT, 2000))]
    run(*laps, map_file=str(tmp_path / "site.map"), gate="none")
    with open_site(tmp_path / "site.map", 1.5) as site:
        assert site.pictures[0]().shape == lap()[0].image.shape
        assert len(set(site.sessions[site.origins == site.origins[0]])) == 2 and len(site.positives()) >= 10


def test_the_command_trains_from_a_csv_and_the_result_loads_by_one_parameter(tmp_path):
    lines = ["file,x,y"]
    for name, keyframes in {"day": lap(), "again": lap(1.0, 0.3)}.items():
        (tmp_path / name).mkdir()
        for index, keyframe in enumerate(keyframes[::6]):
            cv2.imwrite(str(tmp_path / name / f"{index}.png"), keyframe.image)
            lines.append(f"{name}/{index}.png,{30 * index},0")
    (tmp_path / "site.csv").write_text("\n".join(lines))
    target = tmp_path / "site.safetensors"
    printed = succeed("train", "netvlad", tmp_path / "site.csv", "--out", target, "--steps", 2, "-p", "model:=small")
    assert f"model:={target}" in printed and not list(tmp_path.glob("*.checkpoint"))
    trained, small, image = in_torch(str(target)), in_torch("small"), lap()[0].image
    assert recall_at_1(trained) == 1 and trained.model_id != small.model_id
    assert np.array_equal(trained.describe(image).tokens, small.describe(image).tokens)

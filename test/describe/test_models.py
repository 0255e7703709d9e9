import numpy as np
import onnx
import pytest
import timm
import torch
from describing import in_torch, recall_at_1
from safetensors.torch import load_file, save_file
from torch import nn
from torch.onnx.utils import export

from displace_ros.describe.compiled import Compiled
from displace_ros.describe.describer import Describer
from displace_ros.describe.network import Head, PlaceNetwork
from displace_ros.describe.patches import IMAGENET_MEAN, IMAGENET_STD, resize_to_rgb
from displace_ros.describe.presets import PRESETS, VGG, Model
from displace_ros.describe.user_onnx import UserOnnx
from displace_ros.errors import ModelError
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from support import bare, describer, feed, lap, recall, succeed

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def loop_recall(model):
    """Of a second pass along one street. Fails on a false loop."""
    keyframes = lap()[:14] + lap(1.0, 0.3)[:8]
    places = PlaceRecognizer(RecognizerParams(gate="none"), model)
    verdicts = feed(places, bare(keyframes[:14]))
    places.new_session()
    return recall(verdicts + feed(places, bare(keyframes[14:])), keyframes, 14)


def write_onnx(path, module, shape=(1, 3, 48, 64), **options):
    export(module.eval(), (torch.zeros(shape),), str(path), input_names=["image"], **options)
    return path


def thumbnail():
    return nn.Sequential(nn.AvgPool2d(8), nn.Flatten())


@pytest.mark.parametrize(
    ("preset", "cell_width", "width"),
    [("default", 384, 4096), ("small", 384, 4096), ("large", 768, 4096), ("netvlad", 512, 32768), ("gem", 2048, 2048)],
)
def test_every_preset_ships_a_head_for_its_backbone(preset, cell_width, width):
    model = Model.find(preset)
    descriptor, *tokens = Head(load_file(model.file))(torch.rand(2, 30, cell_width))
    assert descriptor.shape == (2, width) and torch.allclose(descriptor.norm(dim=1), torch.ones(2))
    assert bool(tokens) == model.gives_tokens
    assert [other for other in PRESETS if Model.find(other).id == model.id] == [preset]


def test_the_small_preset_closes_loops_on_tokens_of_the_usual_grid():
    small, image = Describer.load("cpu", model="small"), lap()[0].image
    tokens = small.describe(image).tokens
    assert tokens.shape == describer().describe(image).tokens.shape
    np.testing.assert_allclose(np.linalg.norm(tokens.astype(float), axis=2), 127, atol=2)
    assert loop_recall(small) > 0.7


def test_gem_retrieves_and_takes_the_default_tokens():
    gem, image = Describer.load("cpu", model="gem"), lap()[0].image
    assert recall_at_1(gem, every=15) == 1
    assert np.array_equal(gem.describe(image).tokens, Describer.load("cpu").describe(image).tokens)


@torch.no_grad()
def test_the_classic_backbone_is_vgg_up_to_conv5_3(tmp_path):
    vgg = timm.create_model(VGG, features_only=True, pretrained=False)
    layers = nn.Sequential(*vgg.children())
    save_file(layers.state_dict(prefix="features."), tmp_path / "vgg.safetensors")
    backbone = PlaceNetwork(Model.find("netvlad"), tmp_path / "vgg.safetensors").backbone
    pixels = torch.from_numpy(lap()[0].image[None, :32, :48].copy())
    expected = layers[:29](backbone.normalise(pixels)).flatten(2).transpose(1, 2)
    assert expected.min() < 0 and torch.allclose(backbone(pixels), expected)


def test_the_exported_onnx_agrees_with_torch_on_a_batch(tmp_path):
    assert "3 x 168 x 294" in succeed("export", tmp_path / "model.onnx", "--width", 320, "--height", 180)
    onnx.checker.check_model(tmp_path / "model.onnx")
    images = [keyframe.image[:180] for keyframe in lap()[:20:10]]
    batch = (np.array([resize_to_rgb(image, 168, 294) for image in images]) - IMAGENET_MEAN) / IMAGENET_STD
    descriptors, tokens = Compiled(tmp_path / "model.onnx", 1)([batch.transpose(0, 3, 1, 2).copy()])
    for index, expected in enumerate(map(in_torch().describe, images)):
        assert descriptors[index] @ expected.descriptor > 0.998
        assert abs(127 * tokens[index] - expected.tokens).mean() < 0.5


def test_a_users_onnx_replaces_retrieval_and_loops_are_still_verified(tmp_path):
    own, image = Describer.load("cpu", model=str(write_onnx(tmp_path / "own.onnx", thumbnail()))), lap()[0].image
    rgb = torch.from_numpy(resize_to_rgb(image, 48, 64)) / 255
    normalised = (rgb - torch.tensor(timm.data.IMAGENET_DEFAULT_MEAN)) / torch.tensor(timm.data.IMAGENET_DEFAULT_STD)
    expected = nn.functional.normalize(thumbnail()(normalised.permute(2, 0, 1)[None]))[0]
    np.testing.assert_allclose(own.describe(image).descriptor, expected, atol=1e-3)
    assert loop_recall(own) > 0.7


def test_an_onnx_may_leave_its_sizes_open(tmp_path):
    path = write_onnx(tmp_path / "own.onnx", thumbnail(), dynamic_axes={"image": {0: "n", 2: "h", 3: "w"}})
    assert UserOnnx(path, 1).run([lap()[0].image])[0][0].shape == (3 * 56 * 56,)


def test_other_weights_beside_the_same_onnx_are_another_model(tmp_path):
    ids = set()
    for name in "ab":
        (tmp_path / name).mkdir()
        path = write_onnx(tmp_path / name / "own.onnx", nn.Sequential(thumbnail(), nn.Linear(144, 8, bias=False)))
        onnx.save(onnx.load(path), path, save_as_external_data=True, location="own.onnx.data")
        ids.add(UserOnnx(path, 1).id)
    assert len(ids) == 2


class Log(nn.Module):
    def forward(self, x):
        return (x - 9).log().flatten(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "cannot read .*own.onnx"),
        (lambda path: path.write_text("<html>Not found</html>"), "not an ONNX file"),
        (lambda path: path.touch(), "it takes none"),
        (lambda path: write_onnx(path, nn.Flatten(), (1, 48, 64, 3)), r"takes \[\[1, 48, 64, 3\]\]"),
        (lambda path: write_onnx(path, nn.AvgPool2d(8)), "one vector a picture"),
        (lambda path: write_onnx(path, Log()), "not finite"),
    ],
)
def test_an_unusable_onnx_is_refused_at_the_start(tmp_path, make, message):
    make(tmp_path / "own.onnx")
    with pytest.raises(ModelError, match=message):
        Describer.load("cpu", model=str(tmp_path / "own.onnx"))


def test_a_misspelt_preset_lists_the_presets():
    with pytest.raises(ModelError, match="default, small, large"):
        Describer.load("cpu", model="lagre")

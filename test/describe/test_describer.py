import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from displace_ros.describe.describer import Describer
from displace_ros.describe.network import BLOCKS, Backbone
from displace_ros.describe.patches import PATCHES, patch_grid, position_embedding
from displace_ros.describe.torch_runtime import TorchRuntime
from displace_ros.describe.weights import BACKBONE, SHIPPED_VOCABULARY, find_weights
from displace_ros.errors import ModelError
from support import describer, displace, lap, refusal, write_tum


def reference(device="cpu"):
    return Describer(TorchRuntime(find_weights(""), SHIPPED_VOCABULARY, device), "")


def assert_agree(one, other, cosine):
    for image in (lap()[0].image, lap()[20].image[60:160, :, 0]):
        ours, theirs = one.describe(image), other.describe(image)
        assert ours.descriptor.astype(float) @ theirs.descriptor > cosine
        assert (ours.tokens.astype(float) * theirs.tokens).sum(axis=2).mean() / 127**2 > cosine


@pytest.mark.parametrize(("precision", "cosine"), [("fp32", 0.998), ("int8", 0.92)])
def test_the_cpu_runtime_agrees_with_torch(precision, cosine):
    assert_agree(Describer.load("cpu", precision), reference(), cosine)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_is_chosen_and_agrees_with_the_cpu():
    assert "fp16" in Describer.load().runtime.name
    assert_agree(Describer.load(), reference(), 0.99)


@pytest.mark.skipif(torch.cuda.is_available(), reason="has a CUDA GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(ModelError, match="no CUDA GPU"):
        Describer.load("cuda")


@torch.no_grad()
def test_the_tokens_are_timms_own_attention_values():
    model, backbone, seen = (
        timm.create_model(BACKBONE, dynamic_img_size=True).eval(),
        Backbone(find_weights("")).eval(),
        [],
    )
    model.load_state_dict(load_file(find_weights("")))
    model.blocks[BLOCKS].attn.qkv.register_forward_hook(lambda layer, x, y: seen.append(y[:, 1:, -backbone.width :]))
    pixels = torch.from_numpy(lap()[0].image[None, :196, :252].copy())
    model(((pixels - backbone.mean) / backbone.std).permute(0, 3, 1, 2))
    ours = backbone(pixels, torch.from_numpy(position_embedding(backbone.position_table, 14, 18)))
    assert torch.cosine_similarity(ours, seen[0], dim=2).mean() > 0.995


@given(st.integers(100, 1200), st.integers(100, 1200))
def test_the_grid_keeps_the_aspect_ratio_within_the_budget(height, width):
    rows, columns = patch_grid(height, width)
    assert 0.8 * PATCHES < rows * columns <= PATCHES and 0.7 < columns * height / (rows * width) < 1.35


def test_a_cached_cpu_run_imports_neither_torch_nor_faiss_nor_telemetry():
    Describer.load("cpu")
    script = (
        "import sys; from displace_ros.describe.describer import Describer; Describer.load('cpu').warm_up();"
        "print([name for name in ('torch', 'faiss', 'rclpy', 'openvino_telemetry') if sys.modules.get(name)])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout.strip() == "[]"


def test_offline_the_error_names_the_file_and_a_folder_serves(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    command = "replay", write_tum(tmp_path / "in", lap()[:2]), "--out", tmp_path / "out"
    message = refusal(*command, env=offline)
    assert "model.safetensors" in message and BACKBONE in message and "weights_dir" in message
    (tmp_path / "model.safetensors").symlink_to(find_weights(""))
    assert displace(*command, "-p", f"weights_dir:={tmp_path}", env=offline).returncode == 0


def test_a_pickle_is_not_loaded_as_a_model(tmp_path):
    torch.save({"reduce.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="is not a file from"):
        Describer.load("cpu", vocabulary=str(tmp_path / "model.safetensors"))
    with pytest.raises(ModelError, match="does not hold the weights"):
        Describer.load("cpu", weights_dir=str(tmp_path))


def test_a_fitted_vocabulary_retrieves_and_is_another_model(tmp_path, monkeypatch):
    folder, target = write_tum(tmp_path / "in", lap()), tmp_path / "words.safetensors"
    assert displace("train", "vocabulary", folder, "--out", target, "--pictures", 15).returncode == 0
    assert "exists" in refusal("train", "vocabulary", folder, "--out", target)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    fitted = Describer.load("cpu", vocabulary=str(target))
    day, again = (
        np.array([fitted.describe(one.image).descriptor for one in keyframes[::6]], float)
        for keyframes in (lap(), lap(1.0, 0.3))
    )
    assert list((again @ day.T).argmax(axis=1)) == list(range(len(day)))
    assert fitted.model_id != describer().model_id

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from describing import assert_agree, in_torch, recall_at_1
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from displace_ros.describe.backbones import load_backbone
from displace_ros.describe.describer import Describer
from displace_ros.describe.openvino_runtime import best_precision
from displace_ros.describe.patches import PATCHES, patch_grid
from displace_ros.describe.presets import DINO_S, PRESETS
from displace_ros.describe.weights import find_weights
from displace_ros.errors import ModelError
from support import describer, displace, lap, refusal, write_tum


@pytest.mark.parametrize(("precision", "cosine"), [("fp32", 0.998), ("int8", 0.92)])
def test_the_cpu_runtime_agrees_with_torch(precision, cosine):
    assert_agree(Describer.load("cpu", precision), in_torch(), cosine)


@pytest.mark.skipif(best_precision() != "int8", reason="not x86")
def test_an_x86_without_avx2_describes_alike(tmp_path):
    np.save(tmp_path / "picture.npy", lap()[0].image)
    script = (
        "import numpy as np; from displace_ros.describe.describer import Describer;"
        "print(*Describer.load('cpu').describe(np.load(input())).descriptor)"
    )
    old = os.environ | {"ONEDNN_MAX_CPU_ISA": "SSE41", "OV_CPU_MAX_ISA": "SSE41"}
    printed = subprocess.check_output([sys.executable, "-c", script], input=bytes(tmp_path / "picture.npy"), env=old)
    assert np.array(printed.split(), float) @ in_torch().describe(lap()[0].image).descriptor > 0.92


def test_on_arm_the_network_runs_in_fp32(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert "fp32" in Describer.load("cpu").runtime.name


def test_threads_that_describe_at_once_get_what_one_alone_does():
    shared, images = Describer.load("cpu"), [keyframe.image for keyframe in lap()[:8]]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(shared.describe, images))
    for one, alone in zip(together, describer().describe_many(images), strict=True):
        assert np.array_equal(one.descriptor, alone.descriptor) and np.array_equal(one.tokens, alone.tokens)


@pytest.mark.skipif(torch.cuda.is_available(), reason="has a CUDA GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(ModelError, match="no CUDA GPU"):
        Describer.load("cuda")


@torch.no_grad()
def test_the_tokens_are_timms_own_attention_values():
    model, seen = timm.create_model(DINO_S, dynamic_img_size=True).eval(), []
    model.load_state_dict(load_file(find_weights("")))
    last = model.blocks[PRESETS["default"].blocks]
    last.attn.qkv.register_forward_hook(lambda layer, x, y: seen.append(y[:, 1:, -model.embed_dim :]))
    backbone, image = load_backbone(PRESETS["default"], find_weights("")), lap()[0].image[:196, :252]
    model(backbone.normalise(torch.from_numpy(image[None, :, :, ::-1].copy())))
    ours = backbone(*map(torch.from_numpy, backbone.cutter().inputs(image)))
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
    assert "model.safetensors" in message and DINO_S in message and "weights_dir" in message
    (tmp_path / "model.safetensors").symlink_to(find_weights(""))
    assert displace(*command, "-p", f"weights_dir:={tmp_path}", env=offline).returncode == 0


def test_a_pickle_is_not_loaded_as_a_model(tmp_path):
    torch.save({"reduce.weight": torch.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="is not a file from"):
        Describer.load("cpu", model=str(tmp_path / "model.safetensors"))
    with pytest.raises(ModelError, match="does not hold the weights"):
        Describer.load("cpu", weights_dir=str(tmp_path))


def test_a_fitted_vocabulary_retrieves_and_is_another_model(tmp_path, monkeypatch):
    folder, target = write_tum(tmp_path / "in", lap()), tmp_path / "words.safetensors"
    assert displace("train", "vocabulary", folder, "--out", target, "--pictures", 15).returncode == 0
    assert "exists" in refusal("train", "vocabulary", folder, "--out", target)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    fitted = Describer.load("cpu", model=str(target))
    assert recall_at_1(fitted) == 1 and fitted.model_id != describer().model_id

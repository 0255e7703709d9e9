"""Without a GPU, these run every step of its path on the CPU, but for pinning memory and capturing the graph."""

import cv2
import pytest
import torch
from describing import assert_agree, in_torch, likeness

from displace_ros.describe import describer as describer_module
from displace_ros.describe import torch_runtime
from displace_ros.describe.describer import Describer
from displace_ros.params import RecognizerParams
from displace_ros.recognizer import PlaceRecognizer
from support import describer, feed, lap, loops, recognizer


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
def test_cuda_is_chosen_and_agrees_with_the_cpu():
    gpu, images = Describer.load(), [keyframe.image for keyframe in lap()[:40]]
    assert_agree(gpu, in_torch(), 0.99)
    assert min(map(likeness, gpu.describe_many(images), map(gpu.describe, images))) > 0.99
    assert "fp16" in gpu.runtime.name


def test_half_precision_agrees_with_single():
    image = cv2.resize(lap()[0].image, (640, 480))
    assert likeness(in_torch(half=True).describe(image), in_torch().describe(image)) > 0.995


def test_a_batch_of_mixed_shapes_gives_each_picture_its_own_description():
    images = [keyframe.image for keyframe in lap()[:25:5]]
    images.append(images[0][::2, :, 1])
    batched = in_torch(batch_size=3).describe_many(images)
    assert len(batched) == len(images) and min(map(likeness, batched, map(in_torch().describe, images))) > 0.998


def test_a_map_from_either_runtime_is_found_by_the_other(tmp_path):
    def on_gpu(**params):
        return PlaceRecognizer(RecognizerParams(**params), in_torch())

    for name, (mapper, finder) in {"gpu": (on_gpu, recognizer), "cpu": (recognizer, on_gpu)}.items():
        params = {"map_file": str(tmp_path / name), "gate": "none"}
        feed(places := mapper(**params), lap()[:8])
        places.close()
        found = loops(feed(places := finder(**params, mode="localization"), lap(1.0, 0.3)[2:6]))
        places.close()
        assert found and all(abs(query + 2 - match) <= 1 for query, match in found)


def run_out(*_):
    raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")


@pytest.mark.parametrize("when", ["loading", "running"])
def test_when_the_gpu_runs_out_of_memory_the_cpu_goes_on(when, monkeypatch):
    gpu, image, warnings = in_torch().runtime, lap()[0].image, []
    expected = describer().describe(image)
    monkeypatch.setattr("displace_ros.describe.runtime.log.warning", lambda text, why: warnings.append(text % why))
    monkeypatch.setattr(describer_module, "use_cuda", lambda device: True)
    monkeypatch.setattr(torch_runtime, "TorchRuntime", run_out if when == "loading" else lambda *_: gpu)
    loaded = Describer.load()
    if when == "running":
        assert loaded.batch_size > 1 and "torch" in loaded.runtime.name
        monkeypatch.setattr(torch.nn.Linear, "forward", run_out)
    described = [*loaded.describe_many([image, image]), loaded.describe(image)]
    assert all(likeness(one, expected) > 0.92 for one in described)
    assert loaded.model_id == describer().model_id and "OpenVINO" in loaded.runtime.name and loaded.batch_size == 1
    assert len(warnings) == 1 and "out of memory" in warnings[0]

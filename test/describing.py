"""What the tests of models share."""

from functools import cache

import numpy as np

from displace_ros.describe.describer import Describer
from displace_ros.describe.presets import Model
from displace_ros.describe.torch_runtime import TorchRuntime
from displace_ros.describe.weights import find_weights
from support import lap


@cache
def in_torch(model="default", **options):
    """The GPU's runtime, on the CPU."""
    found = Model.find(model)
    return Describer(TorchRuntime(found, find_weights("", found.preset.backbone), "cpu", **options), found.id)


def likeness(one, other):
    """Of two descriptions: the descriptors' cosine or the tokens' mean one, whichever is less."""
    tokens = (one.tokens.astype(float) * other.tokens).sum(axis=2).mean() / 127**2
    return min(one.descriptor.astype(float) @ other.descriptor, tokens)


def assert_agree(one, other, cosine):
    for image in (lap()[0].image, lap()[20].image[60:160, :, 0]):
        assert likeness(one.describe(image), other.describe(image)) > cosine


def recall_at_1(describer, every=9):
    """Of a lap 30 cm to the left."""
    first, second = (
        np.array([describer.describe(one.image).descriptor for one in keyframes[::every]], float)
        for keyframes in (lap(), lap(1.0, 0.3))
    )
    return np.mean((second @ first.T).argmax(axis=1) == np.arange(len(first)))

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from displace_ros.describe.netvlad import NetVLAD


def problem(seed, alpha):
    random = np.random.default_rng(seed)
    local, centres = random.normal(size=(30, 6)), random.normal(size=(4, 6))
    layer = NetVLAD(4, 6).double()
    layer.start_from(torch.from_numpy(centres), alpha)
    return layer, local, centres


def vlad(local, centres, share):
    summed = np.array(
        [sum(a[k] * (x - centre) for a, x in zip(share, local, strict=True)) for k, centre in enumerate(centres)]
    ).ravel()
    rooted = np.sign(summed) * np.sqrt(abs(summed))
    return rooted / np.linalg.norm(rooted)


@given(st.integers(0, 1000))
def test_the_layer_is_the_plain_formula(seed):
    layer, local, centres = problem(seed, 0.5)
    share = np.exp(-0.5 * ((local[:, None] - centres) ** 2).sum(axis=2))
    expected = vlad(local, centres, share / share.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(layer(torch.from_numpy(local)[None])[0].detach(), expected, atol=1e-3)


def test_it_tends_to_hard_vlad_as_alpha_grows():
    gaps = []
    for alpha in (0.1, 1, 10, 1e4):
        layer, local, centres = problem(0, alpha)
        hard = vlad(local, centres, np.eye(4)[((local[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)])
        gaps.append(np.linalg.norm(layer(torch.from_numpy(local)[None])[0].detach().numpy() - hard))
    assert gaps == sorted(gaps, reverse=True) and gaps[-1] < 1e-3


def test_each_parameter_is_trained_on_its_own():
    layer, local, _ = problem(0, 0.5)
    layer(torch.from_numpy(local)[None])[0, :5].sum().backward()
    gradients = [parameter.grad for parameter in layer.parameters()]
    assert len(gradients) == 3 and all(gradient.isfinite().all() and gradient.any() for gradient in gradients)

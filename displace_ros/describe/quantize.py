"""int8 for the backbone's linear layers, from ranges that are measured once and kept in the vocabulary.

Shipping the ranges means that a user's export needs no pictures, and is the same on every machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

WEIGHT_LEVELS = 63
"""Seven bits: without VNNI, x86 adds pairs of products in 16 bits, which eight would overflow."""


def _linear_layers(blocks: nn.Module) -> list[tuple[str, nn.Linear]]:
    return [(name, layer) for name, layer in blocks.named_modules() if isinstance(layer, nn.Linear)]


@contextmanager
def measuring_ranges(blocks: nn.Module) -> Iterator[dict[str, Tensor]]:
    """Yield a dictionary that, on exit, holds each layer's (low, high) input per channel."""
    seen: dict[nn.Module, list[Tensor]] = {layer: [] for _, layer in _linear_layers(blocks)}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, x: seen[layer].append(torch.stack(x[0][0].aminmax(dim=0))))
        for layer in seen
    ]
    ranges: dict[str, Tensor] = {}
    yield ranges
    for hook in hooks:
        hook.remove()
    for name, layer in _linear_layers(blocks):
        ranges[name] = torch.stack(seen[layer]).mean(dim=0).half()


class _Int8Linear(nn.Module):
    """A linear layer with the rounding that tells OpenVINO to run it in int8.

    It is written as a 1x1 convolution, whose AVX2 kernel is twice as fast as the matrix product's.
    """

    def __init__(self, layer: nn.Module, bounds: Tensor) -> None:
        super().__init__()
        weight = layer.get_parameter("weight")
        self.weight, self.bias = nn.Parameter(weight[:, :, None, None]), layer.get_parameter("bias")
        self.step = float(bounds.max() - bounds.min()) / 255
        self.zero = round(-float(bounds.min()) / self.step)
        self.weight_steps = weight.detach().abs().amax(dim=1).clamp(min=1e-8) / WEIGHT_LEVELS
        self.weight_zeros = torch.zeros(len(weight), dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x, self.step, self.zero, 0, 255)
        weight = torch.fake_quantize_per_channel_affine(self.weight, self.weight_steps, self.weight_zeros, 0, -127, 127)
        return functional.conv2d(x, weight, self.bias)


class _Int8Block(nn.Module):
    """One of timm's transformer blocks, with the same result but for rounding."""

    def __init__(self, block: Block, ranges: dict[str, Tensor]) -> None:
        super().__init__()
        attention, mlp = block.attn, block.mlp
        self.norm1, self.norm2, self.heads = block.norm1, block.norm2, attention.num_heads
        _absorb_gain(attention.proj, block.get_parameter("ls1.gamma"))
        _absorb_gain(mlp.fc2, block.get_parameter("ls2.gamma"))
        self.qkv = _Int8Linear(attention.qkv, _even_out(self.norm1, attention.qkv, ranges["attn.qkv"]))
        self.proj = _Int8Linear(attention.proj, ranges["attn.proj"])
        self.fc1 = _Int8Linear(mlp.fc1, _even_out(self.norm2, mlp.fc1, ranges["mlp.fc1"]))
        self.fc2 = _Int8Linear(mlp.fc2, ranges["mlp.fc2"])

    def forward(self, x: Tensor) -> Tensor:
        width = self.norm1.weight.numel()
        qkv = _as_tokens(self.qkv(_as_picture(self.norm1(x)))).reshape(1, -1, 3 * self.heads, width // self.heads)
        attended = functional.scaled_dot_product_attention(
            *(part.transpose(1, 2) for part in qkv.split(self.heads, dim=2))
        )
        x = x + _as_tokens(self.proj(_as_picture(attended.transpose(1, 2).reshape(1, -1, width))))
        return x + _as_tokens(self.fc2(functional.gelu(self.fc1(_as_picture(self.norm2(x))))))


def _as_picture(tokens: Tensor) -> Tensor:
    """(1, tokens, width) -> (1, width, 1, tokens). OpenVINO turns this order of steps into no copy at all."""
    return tokens[None].permute(0, 3, 1, 2)


def _as_tokens(picture: Tensor) -> Tensor:
    return picture.permute(0, 2, 3, 1).reshape(1, -1, int(picture.shape[1]))


@torch.no_grad()
def quantize(blocks: nn.Sequential, ranges: dict[str, Tensor]) -> None:
    """Replace the transformer blocks in place."""
    for index, block in enumerate(blocks):
        own = {name: ranges[f"{index}.{name}"].float() for name, _ in _linear_layers(block)}
        blocks[index] = _Int8Block(block, own)


def _even_out(norm: nn.Module, layer: nn.Module, bounds: Tensor) -> Tensor:
    """Move the widest channels' range into the weights (SmoothQuant); return the new bounds."""
    weight, bias = layer.get_parameter("weight"), layer.get_parameter("bias")
    middle, reach = bounds.mean(dim=0), (bounds[1] - bounds[0]) / 2
    scale = (reach.clamp(min=1e-4) / weight.abs().amax(dim=0).clamp(min=1e-4)).sqrt()
    norm.get_parameter("weight").div_(scale)
    norm.get_parameter("bias").sub_(middle).div_(scale)
    bias.add_(weight @ middle)
    weight.mul_(scale)
    return (bounds - middle) / scale


def _absorb_gain(layer: nn.Module, gain: Tensor) -> None:
    layer.get_parameter("weight").mul_(gain[:, None])
    layer.get_parameter("bias").mul_(gain)

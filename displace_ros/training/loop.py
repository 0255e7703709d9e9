"""A seeded training loop that can be stopped and resumed."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from displace_ros.errors import ModelError

PEAK_RATE, FINAL_RATE = 1e-3, 1e-4
CHECKPOINT_STEPS = 50
Tensors = dict[str, torch.Tensor]


def learning_rate(step: int, steps: int) -> float:
    """Rises over the first 20%, holds for 60%, and falls by cosine."""
    done = (step + 1) / steps
    if done <= 0.8:
        return PEAK_RATE * min(done / 0.2, 1)
    return FINAL_RATE + (PEAK_RATE - FINAL_RATE) * (1 + math.cos(math.pi * (done - 0.8) / 0.2)) / 2


def optimise(
    tensors: Tensors,
    loss_of: Callable[[np.random.Generator], torch.Tensor],
    steps: int,
    seed: int,
    checkpoint: Path | None,
    job: str,
    pace: Mapping[str, float] | None = None,
) -> Iterator[tuple[int, float]]:
    """Train `tensors` in place, yielding (steps done, loss). A checkpoint of the same `job` is resumed.

    Each step draws from its own generator, so a resumed run ends exactly where an unbroken one does.
    `pace` scales the learning rate of each tensor.
    """
    optimiser = torch.optim.Adam([{"params": [tensor]} for tensor in tensors.values()])
    start = _resume(checkpoint, job, tensors, optimiser) if checkpoint and checkpoint.exists() else 0
    for step in range(start, steps):
        for name, group in zip(tensors, optimiser.param_groups, strict=True):
            group["lr"] = learning_rate(step, steps) * (pace[name] if pace else 1)
        optimiser.zero_grad()
        loss = loss_of(np.random.default_rng([seed, step]))
        loss.backward()
        optimiser.step()
        if checkpoint and ((step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps):
            state = {
                f"{name}/{key}": value
                for name, tensor in tensors.items()
                for key, value in optimiser.state[tensor].items()
            }
            save_file(
                {name: value.detach().cpu().contiguous() for name, value in (tensors | state).items()},
                f"{checkpoint}.new",
                {"job": job, "step": str(step + 1)},
            )
            os.replace(f"{checkpoint}.new", checkpoint)
        yield step + 1, loss.item()


@torch.no_grad()
def _resume(checkpoint: Path, job: str, tensors: Tensors, optimiser: torch.optim.Adam) -> int:
    try:
        with safe_open(checkpoint, "pt") as saved:
            about = saved.metadata() or {}
            if about.get("job") != job:
                raise ModelError(f"{checkpoint} belongs to other data or settings; delete it to start again")
            for name, tensor in tensors.items():
                tensor.copy_(saved.get_tensor(name))
                moments = {
                    key: saved.get_tensor(f"{name}/{key}").to(tensor.device) for key in ("exp_avg", "exp_avg_sq")
                }
                optimiser.state[tensor] = {"step": saved.get_tensor(f"{name}/step"), **moments}
            return int(about["step"])
    except SafetensorError as error:
        raise ModelError(f"{checkpoint} is damaged; delete it to start again") from error

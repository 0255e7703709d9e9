"""The NetVLAD layer (Arandjelović et al., CVPR 2016)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class NetVLAD(nn.Module):
    """Sum each local descriptor's residuals to the centres, under a learned soft assignment."""

    def __init__(self, clusters: int, width: int) -> None:
        super().__init__()
        self.assign = nn.Linear(width, clusters)
        self.centres = nn.Parameter(torch.zeros(clusters, width))

    @torch.no_grad()
    def start_from(self, centres: Tensor, alpha: float) -> None:
        """Start as VLAD on these centres; the assignment hardens as `alpha` grows."""
        self.centres.copy_(centres)
        self.assign.weight.copy_(2 * alpha * centres)
        self.assign.bias.copy_(-alpha * centres.square().sum(dim=1))

    def forward(self, local: Tensor) -> Tensor:
        """(batch, cells, width) -> (batch, clusters * width), of unit length."""
        share = self.assign(local).softmax(dim=-1).transpose(1, 2)
        residuals = (share @ local - share.sum(dim=2, keepdim=True) * self.centres).flatten(1)
        # The signed square root, written so that its gradient is finite at zero.
        return functional.normalize(residuals * (residuals.abs() + 1e-6).rsqrt(), dim=1)

"""How evenly the item vectors spread over the sphere."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_ITEMS, _BINS = 2000, 72


def measure_spread(vectors: Tensor) -> dict[str, Any]:
    """Measure how evenly a sample of the vectors, scaled to length 1, covers the sphere.

    `uniformity` is log mean exp(-2 |x - y|^2) (Wang and Isola, 2020): lower is more even.
    `angles` counts the items by their angle, from -pi to pi, in the plane of the two leading
    singular directions. Nothing is centred, so vectors that all point one way make one peak.
    """
    chosen = torch.randperm(len(vectors), generator=torch.Generator().manual_seed(0))[:_ITEMS]
    unit = F.normalize(F.pad(vectors.detach().cpu()[chosen], (0, 1)))
    potentials = (4 * (unit @ unit.T - 1)).exp().fill_diagonal_(0)
    plane = unit @ torch.linalg.eigh(unit.T @ unit).eigenvectors[:, [-1, -2]]
    x, y = (plane * torch.where(plane.sum(0) < 0, -1, 1)).T
    return {
        "uniformity": float((potentials.sum() / max(1, len(unit) * (len(unit) - 1))).log()),
        "width": vectors.shape[1],
        "angles": torch.atan2(y, x).histc(_BINS, -torch.pi, torch.pi).int().tolist(),
    }

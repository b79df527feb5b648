"""The tuned propagation, contrastive loss, activation and top-k.

Each has a compiled path for float32 on the CPU and a portable torch path for everything else.
The portable paths have fixed shapes and never wait for the device.
"""

import torch
from torch import Tensor


def compiled(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


def on_host(device: torch.device) -> bool:
    """Whether reading a value back is free, so that shapes may depend on the data."""
    return compiled(torch.empty(0, dtype=torch.float32, device=device))


def distinct(ids: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """`kept` and `places` with `kept[places] == ids`, where equal ids have one place.

    Off the host the repeats stay in `kept`, unused, because counting them would be a wait.
    """
    if on_host(ids.device):
        return ids.unique(return_inverse=True)
    places = torch.arange(len(ids), device=ids.device)
    return ids, ids.new_zeros(limit).scatter_reduce_(0, ids, places, "amax")[ids]

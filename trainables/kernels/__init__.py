"""The tuned propagation, losses, activation and top-k.

Each has a compiled path for float32 on the CPU and a portable torch path for everything else.
The portable paths have fixed shapes and never synchronise with the device.
"""

import torch
from torch import Tensor

from trainables.host.compiled import use_kernel_cache

use_kernel_cache()


def compiled(tensor: Tensor) -> bool:
    """Return whether this tensor takes the compiled path."""
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


def on_host(device: torch.device) -> bool:
    """Return whether reading a value back is free, so that shapes may depend on the data."""
    return compiled(torch.empty(0, dtype=torch.float32, device=device))


def distinct(ids: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    """Return `kept` and `places` with `kept[places] == ids`, where equal ids have one place.

    On a GPU the repeats stay in `kept`, unused, because counting them would synchronise.
    """
    if on_host(ids.device):
        if len(ids) * 8 < limit:
            return ids.unique(return_inverse=True)
        is_kept = torch.zeros(limit, dtype=torch.bool).index_fill_(0, ids, True)
        return is_kept.nonzero()[:, 0], (is_kept.cumsum(0) - 1).index_select(0, ids)
    places = torch.arange(len(ids), device=ids.device)
    return ids, ids.new_zeros(limit).scatter_reduce_(0, ids, places, "amax")[ids]

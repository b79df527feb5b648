"""The tuned propagation, contrastive loss and top-k.

Each has a compiled path for float32 on the CPU and a portable torch path for everything else.
"""

import torch
from torch import Tensor


def compiled(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32

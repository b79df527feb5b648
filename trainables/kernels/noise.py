"""SimGCL's noise. Drawn by torch on a CPU, it would cost more than the propagation."""

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from trainables import kernels
from trainables.kernels.arithmetic import dot, f32, loss_kernel

u32 = np.uint32


def signed_noise(rows: Tensor, length: float) -> Tensor:
    """Return `length * sign(rows) * n / |n|`, where each row's n is uniform on [0, 1)."""
    if not kernels.compiled(rows):
        return length * rows.sign() * F.normalize(torch.rand_like(rows))
    keys = torch.randint(2**32, (len(rows),))
    noise = rows.new_empty(rows.shape)
    _fill(noise.numpy(), rows.detach().contiguous().numpy(), keys.numpy(), length)
    return noise


@loss_kernel
def _fill(noise: np.ndarray, rows: np.ndarray, keys: np.ndarray, length: float) -> None:
    for n in range(len(rows)):
        row, drawn, key = rows[n], noise[n], u32(keys[n])
        for k in range(len(row)):
            drawn[k] = _uniform(u32(key + u32(k)))
        scale = f32(length) / np.sqrt(dot(drawn, drawn))
        for k in range(len(row)):
            drawn[k] *= scale * (f32(row[k] > 0) - f32(row[k] < 0))


@numba.njit(inline="always")
def _uniform(counter: np.uint32) -> np.float32:
    """Hash a counter to a number between 0 and 1, with MurmurHash3's finaliser. It vectorises."""
    bits = u32(u32(counter ^ (counter >> u32(16))) * u32(0x85EBCA6B))
    bits = u32(u32(bits ^ (bits >> u32(13))) * u32(0xC2B2AE35))
    return (f32(np.int32(bits >> u32(9))) + f32(0.5)) * f32(2**-23)

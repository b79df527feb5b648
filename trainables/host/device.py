"""The device that trains."""

import torch

CPU = torch.device("cpu")

"""A trained model's portable form, checked against the model itself."""

import numpy as np
import torch

from trainables.data import TrainingData
from trainables.encoders.base import Model
from trainables.errors import Diverged, InputError
from trainables.portable import Form, Users

_USERS_COMPARED, _TOLERANCE = 16, 1e-3


@torch.no_grad()
def checked_form(model: Model, data: TrainingData, device: torch.device) -> Form:
    """Return `model.portable(data)`, unless it scores a few users otherwise than the model."""
    form, active = model.eval().portable(data), np.flatnonzero(data.interactions.user_degrees)
    numbers = active[:: -(-len(active) // _USERS_COMPARED)]
    expected = model.scorer()(torch.tensor(numbers, device=device)).float().cpu().numpy()
    if np.isnan(expected).any():
        raise Diverged("the model's scores hold NaN")
    found = form.scores(Users(data.interactions.matrix()[numbers].sign(), numbers))
    margin = _TOLERANCE * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=margin):
        raise InputError(f"{type(model).__name__}.portable gives other scores than its scorer")
    return form

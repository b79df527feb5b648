"""The base of the models that score by `seen @ W`, with `W` a matrix of item-to-item weights."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.base import Scorer
from trainables.encoders.fitted import FittedModel
from trainables.portable import Form, ItemWeights, Users

Weights: TypeAlias = np.ndarray | scipy.sparse.csr_array


class ItemItemModel(FittedModel):
    """Scores an item by its `bias` plus the weights that lead to it from the user's items."""

    seeded = False
    uses_gpu = False

    weights: Tensor
    """All of a dense `W`, or the stored values of a sparse one."""
    columns: Tensor
    starts: Tensor
    bias: Tensor

    def __init__(self, config: Any, data: TrainingData) -> None:
        super().__init__(config, data)
        self.seen = data.interactions.matrix()

    def squares(self) -> np.ndarray:
        """Return each item's sum of squared weights, which without any weights is its degree."""
        return np.bincount(self.seen.indices, self.seen.data**2, self.n_items)

    def keep_weights(self, weights: Weights, bias: np.ndarray | None = None) -> None:
        """Keep a dense or sparse `W` and any bias in buffers, which share the arrays' memory."""
        arrays = {"bias": np.zeros(self.n_items, np.float32) if bias is None else bias}
        if isinstance(weights, np.ndarray):
            arrays["weights"] = weights
        else:
            arrays.update(weights=weights.data, columns=weights.indices, starts=weights.indptr)
        for name, array in arrays.items():
            self.register_buffer(name, torch.from_numpy(array))

    def weight_matrix(self) -> Weights:
        """Return `W`, whose row j says how much item j speaks for each other item."""
        if self.weights.ndim == 2:
            return self.weights.numpy()
        arrays = self.weights.numpy(), self.columns.numpy(), self.starts.numpy()
        return scipy.sparse.csr_array(arrays, shape=(self.n_items, self.n_items))

    def portable(self, data: TrainingData) -> Form:
        return self._form()

    def scorer(self) -> Scorer:
        form = self._form()

        def score(users: Tensor) -> Tensor:
            numbers = users.cpu().numpy()
            scores = form.scores(Users(self.seen[numbers], numbers))
            return torch.from_numpy(scores).to(users.device)

        return score

    def _form(self) -> ItemWeights:
        return ItemWeights(self.seen, self.weight_matrix(), self.bias.numpy())

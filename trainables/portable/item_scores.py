from dataclasses import dataclass

import numpy as np

from trainables.portable.form import Form, Users


@dataclass(frozen=True, eq=False)
class ItemScores(Form):
    """One score for each item, the same for every user."""

    values: np.ndarray

    def scores(self, users: Users) -> np.ndarray:
        return np.tile(self.values.astype(np.float32), (len(users), 1))

    def similarity(self) -> None:
        return None

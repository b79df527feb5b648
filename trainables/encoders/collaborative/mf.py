from torch import Tensor

from trainables.batch import Vectors
from trainables.encoders.base import Encoder


class MF(Encoder):
    """Matrix factorisation: the table's rows as they are."""

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        return self.table_rows(users, items)

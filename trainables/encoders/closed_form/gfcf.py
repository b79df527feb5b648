from torch import Tensor

from trainables.data import TrainingData
from trainables.encoders.closed_form.graph_filter import GraphFilter, P
from trainables.portable import Form


class GFCF(GraphFilter):
    """A linear graph filter plus an ideal low-pass one (Shen et al., 2021)."""

    def filtered(self, histories: Tensor) -> Tensor:
        return self.blur(histories) + self.low_pass(histories)

    def portable(self, data: TrainingData) -> Form:
        return self.as_polynomials(data, P, P**0)

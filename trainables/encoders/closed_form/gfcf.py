from torch import Tensor

from trainables.encoders.closed_form.graph_filter import GraphFilter


class GFCF(GraphFilter):
    """A linear graph filter plus an ideal low-pass one (Shen et al., 2021)."""

    def filtered(self, histories: Tensor) -> Tensor:
        return self.blur(histories) + self.low_pass(histories)

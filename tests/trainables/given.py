import torch

from trainables.encoders import Model


class Given(Model):
    """A model whose scores are a given matrix."""

    def __init__(self, scores):
        torch.nn.Module.__init__(self)
        self.scores = torch.as_tensor(scores).float()

    def scorer(self):
        return lambda users: self.scores.to(users.device)[users]

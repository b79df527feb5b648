import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from trainables.batch import Batch, Vectors
from trainables.data import TrainingData
from trainables.encoders import FittedModel, VectorModel
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, xavier
from trainables.needs import Needs, Sizes

_EPSILON = 1e-8


class KGIN(FittedModel, VectorModel):
    """Users as mixtures of intents, and intents as mixtures of relations (Wang et al., 2021)."""

    class Config(KnowledgeConfig, VectorModel.Config):
        layers: int = Field(3, ge=1, le=16)
        """Propagation steps."""
        intents: int = Field(4, ge=1, le=64)
        """How many intents there are."""
        independence: NonNegativeFloat = 1e-4
        """The weight of the distance correlation between intents."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """The share of each layer's output that is dropped."""
        edge_dropout: float = Field(0.5, ge=0, lt=1)
        """The share of triples and of interactions that each step leaves out."""

    ranges = {
        "layers": {"low": 1, "high": 4},
        "intents": {"low": 2, "high": 8},
        "independence": {"low": 1e-06, "high": 0.01, "log": True},
        "dropout": {"low": 0.0, "high": 0.5},
    }

    needs_graph = True
    triples: Tensor
    pairs: Tensor

    def __init__(self, config: Config, data: TrainingData) -> None:
        super().__init__(config, data)
        self.known = known = Triples.of(data, config).with_inverses()
        pairs, dim = data.interactions, config.dim
        columns = np.stack([pairs.users, pairs.items, pairs.user_degrees[pairs.users]])
        self.register_buffer("pairs", torch.from_numpy(columns), persistent=False)
        self.users, self.entities = xavier(data.n_users, dim), xavier(known.n_entities, dim)
        self.relations = xavier(known.n_relations, dim)
        self.intent_keys = xavier(config.intents, dim)
        self.intent_logits = xavier(config.intents, known.n_relations)

    @classmethod
    def needs(cls, config: Config, sizes: Sizes) -> Needs:
        values = (2 * sizes.triples + sizes.pairs) * config.dim * config.layers
        messages = Needs(memory=12 * values, step_seconds=1.5e-8 * values)
        return super().needs(config, sizes) + messages

    def fit(self, data: TrainingData, device: torch.device) -> None:
        self.register_buffer("triples", self.known.as_tensor())  # a shuffle depends on the seed

    def embed(self, users: Tensor, items: Tensor) -> Vectors:
        kept = 1 - self.config.edge_dropout if self.training else 1
        (heads, relations, tails), (owners, liked, degrees) = (
            edges[:, torch.rand(edges.shape[1], device=edges.device) < kept]
            for edges in (self.triples, self.pairs)
        )
        counts = heads.bincount(minlength=len(self.entities))
        gates = F.embedding(relations, self.relations) / counts[heads, None]
        shares = 1 / (kept * degrees[:, None].to(gates.dtype))
        intents = self.intent_logits.softmax(1) @ self.relations
        depths: list[tuple[Tensor, Tensor]] = [(self.users, self.entities)]
        for _ in range(self.config.layers):
            of_users, of_entities = depths[-1]
            interest = 1 + (of_users @ self.intent_keys.T).softmax(1) @ intents
            from_items = _sum_into(of_users, owners, shares * of_entities.index_select(0, liked))
            from_tails = _sum_into(of_entities, heads, gates * of_entities.index_select(0, tails))
            depths.append((self._finish(from_items * interest), self._finish(from_tails)))
        return Vectors(
            torch.stack([depth.index_select(0, users) for depth, _ in depths]).sum(0),
            torch.stack([depth.index_select(0, items) for _, depth in depths]).sum(0),
        )

    def _finish(self, messages: Tensor) -> Tensor:
        return F.normalize(F.dropout(messages, self.config.dropout, self.training))

    def own_loss(self, batch: Batch) -> Tensor:
        """Return the distance correlation between the intents, which keeps them apart."""
        logits = self.intent_logits
        apart = ((logits[:, :, None] - logits[:, None]).square() + _EPSILON).sqrt()
        apart = apart - apart.mean(1, keepdim=True)
        centred = (apart - apart.mean(2, keepdim=True)).flatten(1)
        covariance = ((centred @ centred.T / centred.shape[1]).relu() + _EPSILON).sqrt()
        own = covariance.diagonal()
        correlation = covariance / (own[:, None] * own + _EPSILON).sqrt()
        return self.config.independence * correlation.triu(1).sum()


def _sum_into(like: Tensor, rows: Tensor, values: Tensor) -> Tensor:
    return torch.zeros_like(like).index_add_(0, rows, values)

"""One propagation serves several blocks of in-batch negatives."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests import equations
from tests.equations import relative_error
from tests.support import pairs_of
from trainables.batch import Batch, BatchVectors
from trainables.data import TrainingData
from trainables.encoders import BatchNodes
from trainables.encoders.collaborative.lightgcn import LightGCN
from trainables.kernels.contrastive import Terms, contrastive_loss
from trainables.losses import Loss
from trainables.losses.bpr import BPR
from trainables.losses.contrastive import Contrastive
from trainables.losses.nncf import NNCF
from trainables.losses.softmax import MSCL, SampledSoftmax
from trainables.method import Method
from trainables.settings import TrainSettings
from trainables.training.step import GradientLearner

PAIRS = pairs_of([[0, 1, 2], [1, 3], [0, 4, 5, 6], [], [2, 7], [1, 5, 7]], n_items=9)  # 14 pairs


def assert_same_with_gradients(ours, our_inputs, exact, exact_inputs):
    assert relative_error(ours, exact) < 1e-4
    gradients = torch.autograd.grad(ours, our_inputs), torch.autograd.grad(exact, exact_inputs)
    for our_gradient, exact_gradient in zip(*gradients, strict=True):
        assert relative_error(our_gradient, exact_gradient) < 1e-4


@pytest.mark.parametrize(("length", "size"), [(12, 4), (13, 4), (14, 4), (150, 140), (5, 9)])
@pytest.mark.parametrize("terms", [Terms(0.2, 3, 0.2, 3), Terms(0.1, 0, 0, 1)])
def test_contrastive_blocks_match_the_equations_of_each_block(device, length, size, terms):
    torch.manual_seed(length)
    rows = [torch.randn(length, 6, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    blocks = zip(rows[0].split(size), rows[1].split(size), strict=True)
    exact = sum(equations.contrastive(u, i, *terms) * len(u) for u, i in blocks if len(u) > 1)
    inputs = [each.detach().float().to(device).requires_grad_() for each in rows]
    assert_same_with_gradients(contrastive_loss(*inputs, terms, size), inputs, exact / length, rows)


class ReadsEverything(Loss):
    """A user's loss that is a sum, and reads in-batch, shared and further items, and ids."""

    negatives, items_per_user = 3, 2

    def forward(self, output, batch):
        others = batch.items[:, None] != batch.items
        in_batch = ((output.users @ output.items.T) * others).logsumexp(1)
        further = (output.users @ output.more_items[0].T).square().mean(1)
        by_ids = output.negative_scores * batch.per_pair(batch.negatives)
        return (in_batch + further * batch.more_items[0] + by_ids.sum(1)).sum()


class Labelled(Loss):
    batch_kind = "labelled"

    def forward(self, output, batch):
        return F.mse_loss(output.positive_scores.softmax(0), batch.labels.to(output.users.dtype))


class ExtendsABuiltIn(Contrastive):
    def forward(self, output, batch):
        return super().forward(output, batch) + (output.users @ output.items.T).max()


def learner_of(loss_class, config, device, **settings):
    torch.manual_seed(0)
    data = TrainingData(PAIRS)
    method = Method("LightGCN", "CL", {"encoder.dim": 5, "encoder.init_std": 1})
    model = LightGCN(method.configs()["encoder"], data).to(device)
    loss = loss_class(loss_class.Config(**config), data)
    return GradientLearner(model, loss, TrainSettings(l2=0, **settings), data, device)


@pytest.mark.parametrize(
    ("loss_class", "config", "size"),
    [
        (Contrastive, {}, 4),
        (MSCL, {"slots": 3}, 4),
        *((NNCF, {"variant": name}, 4) for name in ("skip-gram", "squared", "logistic", "hinge")),
        (ReadsEverything, {}, 6),  # two groups of three shared negatives
        (Labelled, {}, 4),
        (ExtendsABuiltIn, {}, 4),
    ],
)
def test_a_batch_of_blocks_is_the_mean_of_its_blocks_taken_as_batches(
    device, loss_class, config, size
):
    learner = learner_of(loss_class, config, device, block_size=4)
    batch = next(learner.sampler.epoch(np.random.default_rng(0), device))
    blocks, table = batch.blocks(), learner.model.table
    assert {len(block.users) for block in blocks[:-1]} == {size}
    assert torch.equal(torch.cat([block.users for block in blocks]), batch.users)
    if batch.negatives.numel():
        shared = torch.cat([block.per_pair(block.negatives) for block in blocks])
        assert torch.equal(shared, batch.per_pair(batch.negatives))

    exact_table = table.detach().cpu().double().requires_grad_()
    weights = {"table": exact_table, "alpha": [1 / 3] * 3}
    users, items = equations.lightgcn(equations.adjacency(PAIRS), weights).to(device).split([6, 9])
    exact = sum(
        learner.loss(block.look_up(lambda u, i: (users[u], items[i])), block) * len(block.users)
        for block in blocks
    ).cpu() / len(batch.users)
    assert_same_with_gradients(learner.objective(batch), [table], exact, [exact_table])


def test_a_loss_without_in_batch_negatives_gets_no_blocks():
    class Separate(ReadsEverything):
        in_batch = False

    learner = learner_of(Separate, {}, torch.device("cpu"), block_size=4)
    assert next(learner.sampler.epoch(np.random.default_rng(0), learner.device)).block_size == 0


@pytest.mark.parametrize(("size", "in_key"), [(0, False), (2048, False), (512, True)])
def test_the_block_size_enters_a_key_only_if_it_cuts_the_batch(size, in_key):
    method = Method("MF", "RCL", {"train.block_size": size})
    assert (method.identity() != Method("MF", "RCL").identity()) == in_key


def test_a_large_batch_contrasts_two_views_a_run_of_pairs_at_a_time(device):
    torch.manual_seed(0)
    users, items = torch.tensor(PAIRS.users), torch.tensor(PAIRS.items)
    views = [torch.randn(15, 4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    exact = 0
    for run in [*users.split(6), *(items + 6).split(6)]:
        first, second = (F.normalize(view[run.unique()]) for view in views)
        exact += F.cross_entropy(first @ second.T / 0.2, torch.arange(len(first))) * len(run) / 14
    batch = Batch(users.to(device), items.to(device), items.new_empty(14, 0).to(device))
    nodes = BatchNodes(PAIRS, batch)
    inputs = [view.detach().float().to(device).requires_grad_() for view in views]
    ours = nodes.contrast(*(view[nodes.ids] for view in inputs), 0.2, pairs=6)
    assert_same_with_gradients(ours, inputs, exact, views)


def shared_negatives_loss(name, size, rows, device):
    if name == "BPR":
        loss = BPR(BPR.Config(negatives=size), None)
    else:
        loss = SampledSoftmax(
            SampledSoftmax.Config(samples=size, tau=0.05), TrainingData(pairs_of([[0]], 2))
        )
    inputs = [each.detach().float().to(device).requires_grad_() for each in rows]
    ids = [torch.zeros(each.shape[:-1], dtype=torch.int64, device=device) for each in rows]
    return loss(BatchVectors(*inputs, inputs[0].new_empty(0, 0, 6)), Batch(*ids)), inputs


@pytest.mark.parametrize("name", ["BPR", "SSM"])
@pytest.mark.parametrize(("length", "size"), [(1, 4), (23, 5), (560, 300)])
def test_shared_negatives_match_the_equations(device, name, length, size):
    torch.manual_seed(length)
    shapes = [(length, 6), (length, 6), (-(-length // size), size, 6)]
    rows = [(2 * torch.randn(shape, dtype=torch.float64)).requires_grad_() for shape in shapes]
    users, others = rows[0][:, None], rows[2][torch.arange(length) // size]
    items = torch.cat([rows[1][:, None], others], 1)
    if name == "BPR":
        scores = (users * items).sum(2)
        exact = -torch.sigmoid(scores[:, :1] - scores[:, 1:]).log().mean()
    else:
        exact = -(F.cosine_similarity(users, items, dim=2) / 0.05).log_softmax(1)[:, 0].mean()
    assert_same_with_gradients(*shared_negatives_loss(name, size, rows, device), exact, rows)


@pytest.mark.parametrize("name", ["BPR", "SSM"])
@pytest.mark.parametrize("spoiled", range(3))
def test_nan_reaches_a_loss_over_shared_negatives(device, name, spoiled):
    rows = [torch.randn(shape) for shape in [(8, 6), (8, 6), (2, 4, 6)]]
    rows[spoiled].view(-1)[-1] = torch.nan
    assert shared_negatives_loss(name, 4, rows, device)[0].isnan()

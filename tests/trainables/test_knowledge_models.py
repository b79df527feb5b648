import functools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
import torch

from study.datasets import demo
from study.datasets.dataset import Dataset
from study.datasets.splits import split_labelled
from tests import knowledge_equations
from tests.equations import relative_error
from tests.support import as_set, pairs_of
from tests.trainers import first_batch, trainer_of
from trainables.cell import Cell, run_cell
from trainables.data import Interactions, KnowledgeGraph, TrainingData
from trainables.encoders import TrainableModel
from trainables.encoders.base import joined
from trainables.encoders.knowledge import cg_kgr, per
from trainables.encoders.knowledge.common import neighbourhood
from trainables.encoders.knowledge.common.triple_sets import Seeds, grow
from trainables.encoders.knowledge.common.triples import KnowledgeConfig, Triples, sample_lists
from trainables.host.device import CPU
from trainables.method import Method

pytestmark = pytest.mark.slow

# Item 5 has no triple, entity 10 is isolated, user 4 has no positive and item 4 no user.
TRIPLES = [[0, 0, 6], [1, 0, 6], [2, 0, 7], [3, 0, 7], [0, 1, 8], [0, 1, 9], [3, 1, 8], [4, 1, 8]]
TRIPLES += [[6, 2, 9], [1, 2, 2], [3, 2, 3]]
DATA = TrainingData(
    pairs_of([[0, 1, 2], [1, 3], [0, 5], [2], []], n_items=6),
    KnowledgeGraph(np.array(TRIPLES), n_entities=11, n_relations=3),
    negatives=pairs_of([[3], [0, 4], [], [1], []], n_items=6),
)
KGIC = {"local_size": 3, "non_local_size": 5, "lambda1": 0.05, "alpha": 0.7}
TREE = {"hops": 2, "neighbours": 2}
ONE_HOP = {"hops": 1, "neighbours": 3}
CASES = [
    ("KGIC", "kgic", KGIC),
    ("KGIC", "kgic", KGIC | {"depth": 1, "inter": "batch", "item_start": "heads"}),
    ("KGIC", "kgic", KGIC | {"inter": "off"}),
    ("KGIC", "kgic", KGIC | {"non_local_size": 0}),
    ("CKAN", "ckan", {"depth": 2, "user_size": 3, "item_size": 4}),
    ("RippleNet", "ripplenet", {"ripple_size": 3, "triple_weight": 0.3, "triple_l2": 1e-3}),
    ("KGCN", "kgcn", TREE),
    ("KGCN", "kgcn", ONE_HOP),
    ("KGNN-LS", "kgcn", TREE | {"smoothness": 5}),
    ("CKE", "cke", {}),
    ("KGAT", "kgat", {"layers": 2, "dropout": 0}),
    ("KGIN", "kgin", {"layers": 2, "dropout": 0, "edge_dropout": 0, "independence": 0.3}),
    ("CG-KGR", "cg_kgr", TREE | {"heads": 2}),
    (
        "CG-KGR",
        "cg_kgr",
        TREE | {"heads": 2, "combine": "messages", "guidance": "mix", "user_share": 0.8},
    ),
    ("CG-KGR", "cg_kgr", ONE_HOP | {"heads": 2}),
    ("CG-KGR", "cg_kgr", ONE_HOP | {"heads": 4, "combine": "sum", "guidance": "mix"}),
    ("CG-KGR", "cg_kgr", ONE_HOP | {"heads": 1, "combine": "messages"}),
    ("PER", "per", {"groups": 2}),
]
MODELS = list(dict.fromkeys(name for name, _, _ in CASES))


def small_trainer(name, loss, settings, data=DATA, device=CPU, **train):
    values = {f"encoder.{key}": value for key, value in ({"dim": 8} | settings).items()}
    values |= {f"train.{key}": value for key, value in train.items()}
    return trainer_of(name, loss, values, data, device)


def float64_weights(model):
    return {n: p.detach().cpu().double().requires_grad_() for n, p in model.named_parameters()}


def check_gradients(model, weights):
    for name, parameter in model.named_parameters():
        if weights[name].grad is None:
            assert parameter.grad is None, name
        else:
            assert relative_error(parameter.grad, weights[name].grad) < 1e-4, name


@pytest.mark.parametrize("loss", ["BPR", "CE"])
@pytest.mark.parametrize(("name", "equations", "settings"), CASES)
def test_value_and_gradient_match_the_equations(name, equations, settings, loss, device):
    trainer = small_trainer(name, loss, settings, device=device)
    model, transcription = trainer.model, getattr(knowledge_equations, equations)
    for parameter in model.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    if loss == "CE":  # after two, KGAT has trained TransR and refreshed its attention
        model.start_epoch(), model.start_epoch(), model.zero_grad()
    batch = first_batch(trainer)
    rows = list(zip(*(column.tolist() for column in batch.rows()), strict=True))
    torch.manual_seed(1)
    ours = trainer.learner.objective(batch)
    ours.backward()

    torch.manual_seed(1)
    weights = float64_weights(model)
    scores, own = transcription(model, weights, DATA, rows, batch)
    if loss == "BPR":
        terms = [torch.sigmoid(a - b) for a, b in zip(scores[::2], scores[1::2], strict=True)]
    else:
        terms = [torch.sigmoid(s if y else -s) for s, (_, _, y) in zip(scores, rows, strict=True)]
    exact = -torch.stack(terms).log().mean() + own
    exact.backward()
    assert relative_error(ours, exact) < 1e-4
    check_gradients(model, weights)

    with torch.no_grad():
        users, items, _ = batch.rows()
        exact = torch.stack(transcription(model.eval(), weights, DATA, rows, batch)[0])
        assert relative_error(model.score_rows(users, items), exact) < 1e-4
        everything = model.scorer()(torch.arange(DATA.n_users, device=device))
        assert (
            relative_error(everything[users, items], exact) < 1e-4 and everything.isfinite().all()
        )


@pytest.mark.parametrize("name", ["KGCN", "CG-KGR"])
def test_ranking_items_in_chunks_gives_the_scores_of_pairs(name, monkeypatch):
    monkeypatch.setattr(neighbourhood, "_MOST_ITEMS_AT_ONCE", 4)
    monkeypatch.setattr(cg_kgr, "_SUMMARIES_AT_ONCE", 4)
    model, users = small_trainer(name, "CE", ONE_HOP).model.eval(), torch.tensor([3, 0, 4])
    assert relative_error(model.scorer()(users), TrainableModel.scorer(model)(users)) < 1e-5


def test_chunks_of_scores_are_let_go_as_they_are_joined():
    whole, earlier = torch.arange(14.0).view(7, 2), []

    def parts():
        for part in map(torch.clone, whole.split(2)):
            assert all(reference() is None for reference in earlier[:-1])
            earlier.append(weakref.ref(part))
            yield part

    assert torch.equal(joined(parts(), 7), whole) and len(earlier) == 4


def test_kgats_transr_phase_matches_its_equations_and_moves_the_weights():
    model = small_trainer("KGAT", "BPR", {"triple_l2": 0.1}).model
    triples = model.edges.with_false_tails(np.arange(len(model.edges)), np.random.default_rng(0))
    weights = float64_weights(model)
    ranking, norms = knowledge_equations.transr(weights, weights["table"], triples)
    ours, exact = model.triple_loss(triples), ranking + 0.1 / 2 * norms
    ours.backward(), exact.backward()
    assert relative_error(ours, exact) < 1e-5
    check_gradients(model, weights)
    known = set(zip(*triples[:3].tolist(), strict=True))
    assert not known & set(zip(*triples[[0, 1, 3]].tolist(), strict=True))

    model.start_epoch(), model.start_epoch()
    assert relative_error(model.transr.matrices, weights["transr.matrices"]) > 1e-5


def test_pers_features_factorise_the_pathsim_diffusion():
    rng = np.random.default_rng(0)
    x = (rng.random((30, 12)) < 0.3).astype(float)
    counts = x @ x.T
    pathsim = 2 * counts / np.add.outer(counts.diagonal(), counts.diagonal()).clip(min=1)
    root = per.pathsim_root(scipy.sparse.csr_array(x))
    assert np.allclose((root @ root.T).toarray(), pathsim, atol=1e-7)

    liked = scipy.sparse.csr_array((rng.random((9, 30)) < 0.2).astype(float))
    ours = per.factorise([liked, root, root.T], 4, 20, np.random.default_rng(1))
    rng, target = np.random.default_rng(1), liked @ pathsim
    u, v = rng.random((9, 4)), rng.random((30, 4))
    for _ in range(20):
        u = u * (target @ v) / (u @ v.T @ v + 1e-12)
        v = v * (target.T @ u) / (v @ u.T @ u + 1e-12)
    assert np.allclose(ours[0] @ ours[1].T, u @ v.T, atol=1e-5)


def test_seeds_are_the_sets_of_the_paper():
    seeds = Seeds(DATA.interactions)
    assert [row.tolist() for row in seeds.own_items()] == [[0, 1, 2], [1, 3], [0, 5], [2], []]
    similar = [[0, 1, 2, 3, 5], [0, 1, 2, 3], [0, 1, 2, 5], [0, 1, 2], []]
    assert [row.tolist() for row in seeds.items_of_similar_users()] == similar
    shared = [[0, 1, 2, 5], [0, 1, 2, 3], [0, 1, 2], [1, 3], [4], [0, 5]]
    assert [row.tolist() for row in seeds.items_of_its_users()] == shared


@pytest.mark.parametrize("size", [2, 4, 200])
def test_each_layer_grows_from_the_one_before_with_replacement_only_when_short(size):
    triples = Triples.of(DATA, KnowledgeConfig())
    all_seeds = [[0, 1], [3], [4]]
    grown = grow(triples, map(np.array, all_seeds), 3, size, np.random.default_rng(0))
    for seeds, layers in zip(all_seeds, grown, strict=True):
        heads, before = seeds, None
        for layer in layers:
            options = set(np.flatnonzero(np.isin(triples.heads, heads)))
            assert len(layer) == size
            if len(options) >= size:
                assert set(layer) <= options and len(set(layer)) == size
            elif options:  # drawn with replacement, so 200 draws find every one of the few
                assert set(layer) == options if size == 200 else set(layer) <= options
            else:
                assert layer.tolist() == before
            heads, before = triples.tails[layer], layer.tolist()


def test_each_model_grows_its_sets_from_the_right_seeds_and_in_the_right_direction():
    def heads(sets, row, layer=0):
        return set(sets.heads[row, layer].tolist())

    local, non_local = small_trainer("KGIC", "BPR", {"local_size": 300}).model.graphs
    user, item = 2, DATA.n_users + 5
    assert (heads(local, user), heads(non_local, user)) == ({0, 5}, {0, 1, 2, 5})
    assert (heads(local, item), heads(non_local, item)) == ({5}, {0, 5})
    assert heads(local, user, layer=1) == {5, 6, 8, 9}  # 8 and 9 head only reversed triples

    ckan = small_trainer("CKAN", "CE", {"user_size": 300}).model
    assert (heads(ckan.user_sets, user), heads(ckan.item_sets, 3)) == ({0, 5}, {1, 3})
    ripples = small_trainer("RippleNet", "CE", {"ripple_size": 300}).model.sets
    assert heads(ripples, user, layer=1) == heads(ckan.user_sets, user, layer=1) == {5, 6}


def test_neighbour_lists_repeat_only_when_short():
    lists = sample_lists(np.array([0, 2, 2, 12]), 5, np.random.default_rng(0))
    assert set(lists[0]) <= {0, 1} and len(set(lists[2])) == 5 and min(lists[2]) >= 2


@functools.cache
def labelled_split():
    return split_labelled(demo.generate(40, 60), seed=0)


@pytest.mark.parametrize("name", MODELS)
def test_held_out_and_label_0_rows_reach_no_set_or_graph(name):
    """All that a model builds is the same when those rows are other rows."""
    split = labelled_split()
    train = split.selection.train
    held_out = [split.selection.validation, split.test]
    others = [train.negatives, *(rows for part in held_out for rows in vars(part).values())]
    assert all(as_set(train.interactions).isdisjoint(as_set(rows)) for rows in others)

    def built(data):
        model = small_trainer(name, "BPR", {}, data).model.eval()
        buffers = {
            key: value for key, value in model.named_buffers() if key not in ("codes", "labels")
        }
        return buffers | {"scores": model.scorer()(torch.arange(data.n_users))}

    with_others = built(replace(train, negatives=split.test.positives))
    assert all(torch.equal(value, with_others[key]) for key, value in built(train).items())
    if name != "KGCN" and name != "KGNN-LS" and name != "CKE":  # their graphs hold no interactions
        leaked = built(replace(train, interactions=train.interactions.union(split.test.positives)))
        assert not torch.equal(leaked["scores"], with_others["scores"])


@pytest.mark.parametrize("second_tail", [6, 7])
@pytest.mark.parametrize("name", MODELS)
def test_a_graph_with_one_relation_trains_to_finite_values(name, second_tail):
    graph = KnowledgeGraph(np.array([[0, 0, 6], [1, 0, second_tail]]), n_entities=8, n_relations=1)
    trainer = small_trainer(name, "BPR", {}, replace(DATA, graph=graph))
    trainer.train(3, lambda history: None)
    assert all(parameter.isfinite().all() for parameter in trainer.model.parameters())
    assert trainer.model.eval().scorer()(torch.arange(5)).isfinite().all()


@pytest.mark.parametrize("loss", ["BPR", "CE", "CL", "WCL", "PCL", "RCL"])
def test_kgic_trains_with_every_loss(loss):
    trainer = small_trainer("KGIC", loss, {}, lr=0.02)
    trainer.train(10, lambda history: None)
    assert trainer.history[-1].loss < trainer.history[0].loss


@pytest.mark.parametrize("name", ["KGIC", "KGAT", "KGIN", "CG-KGR", "CKE"])
def test_a_resumed_cell_gives_the_same_numbers_and_tests_its_best_epoch(name, tmp_path):
    split = labelled_split()
    method = Method(name, "BPR", {"encoder.dim": 8, "train.epochs": 4, "train.lr": 0.05})

    def interrupt(stage, history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_cell(Cell.of(method, split), split, tmp_path / "resumed", CPU, interrupt)
    resumed, whole = (
        run_cell(Cell.of(method, split), split, tmp_path / n) for n in ("resumed", "whole")
    )
    assert [e["loss"] for e in resumed["history"]] == [e["loss"] for e in whole["history"]]
    assert resumed["test"] == whole["test"] and whole["final_history"] == []
    rescored = run_cell(
        Cell.of(method, split, protocol="validation-only"), split, tmp_path / "whole"
    )
    assert rescored["validation"]["auc"] == max(e["metrics"]["auc"] for e in whole["history"])


@functools.cache
def signal_in_the_graph():
    """Each user likes one genre, and items are too rare for their users to give it away."""
    rng, (n_users, n_items, genres, each) = np.random.default_rng(0), (60, 1500, 3, 16)
    users = np.repeat(np.arange(n_users), each)

    def rows(shift):
        items = genres * rng.integers(n_items // genres, size=len(users)) + (users + shift) % genres
        return Interactions.from_pairs(users, items, n_users, n_items)

    items = np.arange(n_items)
    triples = np.column_stack([items, 0 * items, n_items + items % genres])
    graph = KnowledgeGraph(triples, n_items + genres, 1)
    negatives = rows(rng.integers(1, genres, len(users)))
    return split_labelled(Dataset("genres", rows(0), [], [], None, negatives, graph), 0).selection


@pytest.mark.parametrize("name", MODELS)
def test_each_model_beats_itself_with_a_shuffled_graph(name):
    data = signal_in_the_graph()
    small = {"KGIC": {"local_size": 8, "non_local_size": 8, "depth": 1}, "CKAN": {"depth": 1}}
    small |= {"KGAT": {"triple_lr": 0.01}, "CG-KGR": {"neighbours": 4}, "PER": {"dim": 6}}

    def auc(shuffled):
        settings = small.get(name, {}) | {"shuffle_graph": shuffled}
        # CKE's item offsets would learn the rows by heart before TransR had taught it anything.
        l2 = 1e-3 if name == "CKE" else 1e-4
        trainer = small_trainer(name, "BPR", settings, data.train, lr=0.03, epochs=30, l2=l2)
        return trainer.train_until_best(data.validation, lambda history: None).metrics["auc"]

    assert auc(shuffled=False) > auc(shuffled=True) + 0.05

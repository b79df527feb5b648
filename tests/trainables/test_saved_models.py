"""A saved model is whole, loading it fits nothing, and the first release's files still load."""

import errno
import io

import numpy as np
import pytest
import torch

from study.datasets import demo
from study.datasets.splits import split_labelled
from tests.study.timed import with_any_order
from tests.trainers import ignore, trainer_of
from trainables.cell import Cell, run_cell
from trainables.data import Interactions
from trainables.encoders import FittedModel, TrainableModel
from trainables.host.memory import forget_peak_memory, peak_memory_mb
from trainables.method import Method
from trainables.method.registry import ENCODERS
from trainables.training import checkpoint

DATASET = demo.generate(20, 30)
SPLIT = split_labelled(DATASET, seed=0)
DATA = with_any_order(SPLIT, DATASET).selection.train
SMALL = {"encoder.dim": 8, "encoder.shuffle_graph": True, "encoder.updates": 5}


def built(name, **options):
    method = Method(name, "BPR" if issubclass(ENCODERS[name].cls, TrainableModel) else None)
    settings = {key: value for key, value in SMALL.items() if key in method.keys}
    return trainer_of(name, method.loss, settings, DATA, **options)


def trained(name, epochs=2, **options):
    trainer = built(name, **options)
    trainer.train(epochs if trainer.has_epochs else 0, ignore)
    return trainer


@torch.no_grad()
def scores(trainer):
    return trainer.model.eval().scorer()(torch.arange(DATA.n_users))


@pytest.mark.parametrize("name", ENCODERS)
def test_weights_give_the_same_scores_under_another_seed(name, tmp_path, monkeypatch):
    first, other, file = trained(name), built(name, seed=1), tmp_path / "weights.pt"
    first.save_weights(file)
    other.model.load_state_dict(torch.load(file))
    assert torch.equal(scores(other), scores(first))
    monkeypatch.setattr(FittedModel, "ensure_fitted", None)
    assert torch.equal(scores(built(name, seed=1, weights=file)), scores(first))


@pytest.mark.parametrize("name", ["EASE", "ItemKNN", "PER", "KGIC"])
def test_a_kept_checkpoint_is_not_fitted_again(name, tmp_path, monkeypatch):
    first = trained(name, checkpoint=tmp_path / "checkpoint.pt")
    monkeypatch.setattr(FittedModel, "ensure_fitted", None)
    again = trained(name, checkpoint=tmp_path / "checkpoint.pt")
    assert torch.equal(scores(again), scores(first))
    again.save_weights(tmp_path / "weights.pt")
    assert torch.equal(scores(built(name, weights=tmp_path / "weights.pt")), scores(first))


@pytest.fixture
def fits(monkeypatch):
    """One entry each time that EASE is fitted."""
    ease, fits = ENCODERS["EASE"].cls, []
    fit = ease.fit
    monkeypatch.setattr(ease, "fit", lambda *arguments: fits.append(fit(*arguments)))
    return fits


@pytest.mark.slow
def test_a_labelled_cell_fits_ease_once(fits, tmp_path):
    run_cell(Cell.of(Method("EASE"), SPLIT), SPLIT, tmp_path)
    assert len(fits) == 1


@pytest.mark.slow
def test_a_second_recommend_fits_nothing(fits, quick, cli, tiny, results):
    quick("grid", "--encoders", "EASE,MF", "--losses", "BPR", "--seeds", 1)
    lists = []
    for expected in (1, 0):
        fits.clear()
        done = cli("recommend", "--datasets", tiny, "--results", results, "--method", "EASE")
        assert (done.status, len(fits)) == (0, expected), done.err
        lists.append((results / "recommendations/tiny.csv").read_text())
    assert lists[0] == lists[1]


def as_released(state):
    added = ("fitted", "drawn", "drawn_from", "triples")
    return {key: value for key, value in state.items() if key.split(".")[-1] not in added}


@pytest.mark.parametrize("name", ["KGIC", "CKAN", "RippleNet", "KGAT", "KGIN", "PER"])
def test_a_checkpoint_without_the_fitted_state_resumes_to_the_same_numbers(name, tmp_path):
    file = tmp_path / "checkpoint.pt"
    trained(name, 1, checkpoint=file)
    saved = torch.load(file)
    torch.save(saved | {"modules": as_released(saved["modules"])}, file)
    assert torch.equal(scores(trained(name, checkpoint=file)), scores(trained(name)))


@pytest.mark.parametrize("name", ["EASE", "ItemKNN"])
def test_the_empty_weights_of_the_first_release_are_fitted_again(name, tmp_path):
    torch.save({}, tmp_path / "weights.pt")
    assert torch.equal(scores(built(name, weights=tmp_path / "weights.pt")), scores(built(name)))


@pytest.mark.slow
def test_a_large_matrix_is_saved_and_loaded_without_a_second_copy(tmp_path):
    pairs = Interactions.from_pairs([0], [0], 1, 5000)
    trainer = trainer_of("ItemKNN", None, {}, pairs)
    trainer.model.keep_weights(np.ones((5000, 5000), np.float32))  # 100 MB

    def extra_mb(work):
        forget_peak_memory()
        before = peak_memory_mb()
        work()
        return peak_memory_mb() - before

    file = tmp_path / "weights.pt"
    assert extra_mb(lambda: trainer.save_weights(file)) < 50
    assert extra_mb(lambda: trainer_of("EASE", None, {}, pairs, weights=file)) < 150


def test_a_full_disk_is_named_as_the_cause(tmp_path, monkeypatch):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 2000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    monkeypatch.setattr(checkpoint, "replacing", lambda path, durable: Small())
    with pytest.raises(OSError, match="No space left"):
        checkpoint.save_tensors({"table": torch.ones(10_000)}, tmp_path / "weights.pt")

"""What a GPU runs: an epoch never waits for the device, and no tensor is left on the CPU."""

import numpy as np
import pytest
import torch

from study.datasets import demo
from study.datasets.splits import split_for_ranking, split_labelled
from tests.stand_in import stand_in_gpu
from tests.study.timed import with_any_order
from tests.trainers import first_batch, ignore
from trainables.cell import Cell
from trainables.encoders import TrainableModel
from trainables.method import Method
from trainables.method.registry import ENCODERS, LOSSES
from trainables.training.trainer import Stage, Trainer

DATASET = demo.generate(30, 40)
METHODS = [
    *(Method(name, "RCL") for name in ("MF", "NGCF", "LR-GCCF", "KGIC")),
    Method("pLightGCN", "RCL", {"train.sampler": "per_user"}),
    Method("LightGCN", "BPR", {"train.penalty": "batch", "loss.negatives": 8}),
    Method("ENMF", "WSE"),
    Method("KGIC", "BPR", {"train.penalty": "output"}),
    Method("KGIC", "CE", {"encoder.inter": "batch"}),
    *(Method("sLightGCN", name) for name in ("MSCL", "SSM", "NNCF")),
]
EVERY_PART = [
    *(
        Method(name, "BPR" if issubclass(part.cls, TrainableModel) else None)
        for name, part in ENCODERS.items()
    ),
    *(Method("MF", name) for name in LOSSES if name != "BPR"),
]


def split_for(method):
    split = (split_labelled if method.needs_graph else split_for_ranking)(DATASET, 0)
    return with_any_order(split, DATASET) if method.uses_order else split


def trainer_on(device, method):
    return Trainer(method, split_for(method).selection.train, 0, Stage.SELECT, torch.device(device))


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_sampling_and_a_step_need_no_value_and_no_shape_from_the_data(method):
    """Meta tensors hold no numbers, so reading one back, or a shape that depends on one, raises."""
    trainer = trainer_on("meta", method)
    (optimiser,) = trainer.learner.optimisers
    for group in optimiser.param_groups:
        group["fused"] = False  # torch has no fused step for meta tensors
    trainer.learner.step(first_batch(trainer))
    trained = {id(each) for each in trainer.model.parameters() if each.requires_grad}
    assert trained and trained <= set(map(id, optimiser.state))


def test_a_step_that_reads_a_value_back_would_be_noticed(monkeypatch):
    trainer = trainer_on("meta", Method("MF", "BPR"))
    monkeypatch.setattr(trainer.model, "own_loss", lambda batch: batch.users.max().item())
    with pytest.raises(RuntimeError, match="meta"):
        trainer.learner.step(first_batch(trainer))


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_cuda_sees_no_wait_within_an_epoch(method):
    trainer = trainer_on("cuda", method)
    trainer.train(1, ignore)
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = trainer.learner.sampler.epoch(np.random.default_rng(0), trainer.device)
        total = sum(trainer.learner.step(batch)["loss"] for batch in batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert total.isfinite()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda cpu, card: cpu + card,
        lambda cpu, card: cpu[card],
        lambda cpu, card: torch.cat([card, cpu]),
        lambda cpu, card: card.index_select(0, cpu),
        lambda cpu, card: np.asarray(card[1:] * 2),
        lambda cpu, card: torch.rand(2, device=card.device, generator=torch.Generator()),
    ],
)
def test_the_stand_in_refuses_what_cuda_refuses(mistake):
    with stand_in_gpu() as device:
        cpu = torch.arange(3)
        card = cpu.to(device)
        assert (card[cpu] + torch.tensor(1)).cpu().numpy().tolist() == [1, 2, 3]
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake(cpu, card)


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.gpu)])
def card(request):
    if request.param == "cuda":
        yield torch.device("cuda")
    else:
        with stand_in_gpu() as device:
            yield device


@pytest.mark.slow
@pytest.mark.parametrize("method", EVERY_PART, ids=lambda method: method.name)
def test_a_whole_cell_runs_on_a_card_and_goes_on_after_a_stop(method, card, tmp_path):
    method = method.with_settings({"train.epochs": 2} if method.has_epochs else {})
    split = split_for(method)
    cell = Cell.of(method, split)

    def stop(stage, history):
        raise KeyboardInterrupt

    if method.has_epochs:
        with pytest.raises(KeyboardInterrupt):
            cell.run(split, tmp_path, card, stop)
    result = cell.run(split, tmp_path, card)
    assert len(result.history) == (2 if method.has_epochs else 0) and max(result.test.values()) > 0
    assert (result.hardware.device != "cpu") == method.uses_gpu
    weights = torch.load(cell.folder(tmp_path).weights, weights_only=True)
    assert all(tensor.device.type == "cpu" for tensor in weights.values())

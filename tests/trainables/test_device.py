"""An epoch never waits for its device."""

import numpy as np
import pytest
import torch

from study.datasets import demo
from study.datasets.splits import split_for_ranking, split_labelled
from trainables.method import Method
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


def trainer_on(device, method):
    split = (split_labelled if method.encoder == "KGIC" else split_for_ranking)(DATASET, 0)
    return Trainer(method, split.selection.train, 0, Stage.SELECT, torch.device(device))


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_sampling_and_a_step_need_no_value_and_no_shape_from_the_data(method):
    """Meta tensors hold no numbers, so reading one back, or a shape that depends on one, raises."""
    trainer = trainer_on("meta", method)
    batch = next(trainer.learner.sampler.epoch(np.random.default_rng(0), trainer.device))
    trainer.learner.objective(batch).backward()
    assert all(p.grad.shape == p.shape for p in trainer.model.parameters() if p.requires_grad)


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_cuda_sees_no_wait_within_an_epoch(method):
    trainer = trainer_on("cuda", method)
    trainer.train(1, lambda history: None)
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = trainer.learner.sampler.epoch(np.random.default_rng(0), trainer.device)
        total = sum(trainer.learner.step(batch)["loss"] for batch in batches)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert total.isfinite()

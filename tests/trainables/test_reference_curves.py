"""Stored cells are reused while their key is the same, so the numbers must be the same too.

If a curve moves, raise the revision of the part that moved it. Then record the new keys with
`python -m tests.trainables.test_reference_curves`, which never changes the curve of a known key.
"""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from study.datasets import demo
from study.datasets.splits import split_for_ranking, split_labelled
from tests.study.timed import with_any_order
from trainables.cell import Cell, run_cell
from trainables.method import Method
from trainables.method.registry import ENCODERS, LOSSES

FILE = Path(__file__).with_name("reference_curves.json")
SHORT = {"train.epochs": 3, "train.batch_size": 256, "train.lr": 0.005, "encoder.dim": 16}
METHODS = [
    Method("Popularity"),
    Method("MF", "BPR", SHORT | {"train.penalty": "batch", "train.l2": 0.1}),
    Method("LightGCN", "BPR", SHORT | {"loss.negatives": 8, "train.schedule": "linear"}),
    Method("pLightGCN", "RCL", SHORT | {"train.sampler": "per_user"}),
    Method("NGCF", "CL", SHORT | {"encoder.dropout": 0, "encoder.init_std": 0.3}),
    Method("LR-GCCF", "WCL", SHORT | {"train.penalty": "output", "train.optimiser": "adagrad"}),
    Method("ItemKNN", None, {"encoder.nearest": 10}),
    Method("EASE"),
    Method("MF", "NNCF", SHORT),
    Method("MF", "SSM", SHORT | {"loss.samples": 16}),
    Method("sLightGCN", "MSCL", SHORT | {"loss.slots": 3}),
    Method("ENMF", "WSE", SHORT | {"encoder.dropout": 0, "train.batch_size": 16}),
    *(Method(name, "BPR", SHORT) for name in ("KGIC", "CKE", "PER")),
    *(Method(name, "CE", SHORT) for name in ("RippleNet", "KGCN", "KGNN-LS", "CKAN", "CG-KGR")),
    Method("KGAT", "BPR", SHORT | {"encoder.dropout": 0}),
    Method("KGIN", "BPR", SHORT | {"encoder.dropout": 0, "train.negative_rows": "fixed"}),
    Method("wLightGCN", "PCL", SHORT | {"encoder.layer_weights": "fixed", "encoder.alpha0": 0.2}),
    Method("NGCF", "BPR", SHORT),  # with dropout
    Method("KGAT", "CE", SHORT),
    *(Method(name) for name in ("EDLAE", "DAN", "RP3beta")),
    Method("ItemKNN", None, {"encoder.similarity": "cosine"}),
    *(Method(name, None, {"encoder.rank": 4}) for name in ("GF-CF", "BSPM", "ChebyCF")),
    Method("iALS", None, {"train.epochs": 3, "encoder.dim": 8}),
    Method("Mult-VAE", None, {"train.epochs": 3, "encoder.hidden": 16, "encoder.dim": 8}),
    Method("SGL", "BSL", SHORT | {"encoder.sampled_nodes": 32}),
    Method("SimGCL", "DirectAU", SHORT),
    Method("XSimGCL", "PSL", SHORT | {"loss.samples": 16}),
    Method("NCL", "CCL", SHORT | {"loss.samples": 16, "encoder.clusters": 2, "encoder.warm_up": 2}),
    Method("LightGCL", "SL@K", SHORT | {"loss.samples": 32, "loss.period": 1}),
    Method("LightGCN++", "SSM", SHORT | {"loss.samples": 16, "loss.batch_share": 0.5}),
    Method("EGCF", "BPR", SHORT),
    Method("Blend"),
    Method("RecentPopularity"),
    Method("LightGCN", "RCL", SHORT | {"time.recency": 2, "time.trend": 1}),
]


def measure(method):
    labelled = method.parts["encoder"].cls.needs_graph
    dataset = demo.generate(60, 80)
    split = (split_labelled if labelled else split_for_ranking)(dataset, seed=0)
    if method.uses_order:
        split = with_any_order(split, dataset)
    # Dropout and noise are drawn in the graph's cache order, which follows LAPACK's rounding.
    plain_order = patch("trainables.kernels.sparse._cache_order", lambda A: np.arange(A.shape[0]))
    with tempfile.TemporaryDirectory() as results, plain_order:
        result = run_cell(Cell.of(method, split), split, results)
    return result["key"], {
        "method": method.name,
        "losses": [epoch["loss"] for epoch in result["history"] + result["final_history"][:1]],
        "validation": result["validation"]["auc" if labelled else "ndcg_at_20"],
    }


def test_every_built_in_part_has_a_reference_curve():
    covered = {part.name for method in METHODS for part in method.parts.values()}
    assert covered == {*ENCODERS, *LOSSES}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_key_always_stands_for_the_same_numbers(method):
    key, curve = measure(method)
    references = json.loads(FILE.read_text())
    assert key in references, "the key changed, so users' stored cells would all train again"
    assert curve["losses"] == pytest.approx(references[key]["losses"], rel=2e-4)
    # Rounding differs between processors, and may swap two items in one user's list.
    assert curve["validation"] == pytest.approx(references[key]["validation"], abs=3e-3)


if __name__ == "__main__":
    known = json.loads(FILE.read_text())
    curves = {key: known.get(key, curve) for key, curve in map(measure, METHODS)}
    FILE.write_text(json.dumps(curves, indent=1) + "\n")

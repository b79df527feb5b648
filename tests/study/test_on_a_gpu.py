"""Commands, and the GPU's benchmark, on the stand-in for a card."""

import json

import pandas as pd
import pytest

from benchmarks import gpu
from study import api
from tests.stand_in import stand_in_gpu

pytestmark = pytest.mark.slow


def devices(results):
    cells = [json.loads(file.read_text()) for file in results.glob("cells/*/result.json")]
    return {cell["method"]: cell["hardware"]["device"] for cell in cells}


def test_a_study_and_recommend_use_the_card_but_a_closed_form_does_not(quick, cli, results, tiny):
    with stand_in_gpu():
        quick("grid", "--encoders", "LightGCN,EASE", "--losses", "RCL", "--seeds", 1)
        for method in ("LightGCN-RCL", "EASE"):
            words = ["--datasets", tiny, "--method", method, "--top", 3, "--results", results]
            assert cli("recommend", *words).status == 0
            assert len(pd.read_csv(results / "recommendations/tiny.csv")) == 60 * 3
        vectors = api.embeddings(tiny, "LightGCN-RCL", results=results)
        assert len(vectors) == 60 + len(api.load(tiny).item_ids)
    assert devices(results) == {"LightGCN-RCL": "stand-in", "EASE": "cpu"}


def test_a_card_can_be_declined(quick, results):
    with stand_in_gpu():
        quick("grid", "--encoders", "MF", "--losses", "BPR", "--seeds", 1, "--gpus-per-trial", 0)
    assert devices(results) == {"MF-BPR": "cpu"}


def test_the_benchmarks_cell_scores_on_a_card_as_on_the_cpu(tiny):
    on_cpu = gpu.whole_cell(gpu.subject_of(str(tiny), gpu.CPU))
    with stand_in_gpu() as card:
        subject = gpu.subject_of(str(tiny), card)
        on_card = gpu.whole_cell(subject)
        default, other = gpu.default_settings(subject), gpu.embedding_bag(subject)
        assert gpu.time_to_accuracy(subject)[gpu.RECALL] > gpu.GOAL
    assert on_card[gpu.RECALL] == pytest.approx(on_cpu[gpu.RECALL], abs=gpu.TOLERANCE)
    assert default["repeats_exactly"] and other["loss"] == pytest.approx(default["loss"], rel=1e-4)

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from search_spaces.built_in import study_names
from search_spaces.schema.settings import FOLDER, stored_rules
from study.datasets import demo
from study.datasets.catalogue import CATALOGUE
from study.planning.checks import skipped_keys
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.plan_record import plan_record
from study.planning.requests import requests_for
from study.planning.rows import keys_of
from tests.support import PARTS
from trainables.data import TrainingData
from trainables.method import Method
from trainables.method.registry import ENCODERS, LOSSES
from trainables.storage.records import EvaluationProtocol

NOWHERE = Path("/nonexistent")
DATASET = demo.generate(30, 40)


def plan_of(study, dataset="demo", **options):
    (request,) = requests_for(str(study), [], [], Options(**options))
    return Planner(replace(DATASET, name=dataset)).plan(request)


def settings_of(plan):
    return {row.row.title: row.repeats[0].cell.identity["settings"] for row in plan.rows}


def test_a_dataset_chosen_by_name_gets_its_own_settings():
    for dataset, expected in [("yelp2018", (2, 0.2)), ("amazon-book", (3, 1.0))]:
        settings = settings_of(plan_of("ablation", dataset))["pLightGCN-RCL"]
        assert (settings["encoder.layers"], settings["loss.lambda"]) == expected


def test_set_skips_the_keys_that_define_a_row_and_says_so():
    plan = plan_of("ablation", settings={"loss.gamma": 1, "encoder.layer_weights": "learned"})
    settings = settings_of(plan)
    gammas = {label: values.get("loss.gamma") for label, values in settings.items()}
    assert list(gammas.values()) == [None, None, 0, 0, 1, 0, 1]
    assert settings["LightGCN-CL"]["encoder.layer_weights"] == "mean"
    skipped = skipped_keys(plan.request.rows, plan.request.options, plan.request.space)
    assert skipped[0].endswith("LightGCN-CL, pLightGCN-CL, pLightGCN-PCL")


def test_later_sources_win_and_swept_keys_stay(tmp_path):
    (tmp_path / "my.toml").write_text(
        'recipe = "paper"\n'
        'methods = ["MF-RCL", "MF-BPR",'
        '{ method = "mf+rcl", label = "Cold", set.loss.tau = 0.05 }]\n'
        'sweep = { "loss.gamma" = [1, 2] }\n'
        "[[settings]]\nvalues = { train.lr = 0.5, train.l2 = 0.25 }\n"
    )
    by_hand = {"train.l2": 0.125, "loss.gamma": 7, "loss.tau": 0.7}
    settings = settings_of(plan_of(tmp_path / "my.toml", settings=by_hand))
    assert list(settings)[:4] == [
        "MF-RCL (gamma=1)",
        "MF-RCL (gamma=2)",
        "MF-BPR",
        "Cold (gamma=1)",
    ]
    keys = ["encoder.dim", "train.batch_size", "train.lr", "train.l2", "loss.gamma", "loss.tau"]
    assert [settings["MF-RCL (gamma=2)"][key] for key in keys] == [64, 1024, 0.5, 0.125, 2, 0.7]
    assert settings["Cold (gamma=1)"]["loss.tau"] == 0.05


def test_each_repeat_has_its_own_split_unless_it_is_pinned():
    for settings, seeds in [({}, [0, 1, 2]), ({"data.split_seed": 5}, [5, 5, 5])]:
        repeats = plan_of("ablation", settings=settings).rows[0].repeats
        assert [repeat.split_seed for repeat in repeats] == seeds
        assert len({repeat.cell.data_hash for repeat in repeats}) == len(set(seeds))


def test_the_papers_figures_stand_only_beside_its_datasets():
    def figures(*arguments, **options):
        return plan_record(plan_of("ablation", *arguments, **options), NOWHERE).rows[-1].paper

    assert figures("yelp2018") == {"recall_at_20": 0.0696, "ndcg_at_20": 0.0564}
    assert figures("demo") == figures("gowalla") == figures("yelp2018-own") == {}
    assert figures("yelp2018", protocol=EvaluationProtocol.VALIDATION_ONLY) == {}


def test_guesses_are_recorded_until_they_are_replaced():
    for settings, guesses in [({}, ["loss.tau"]), ({"loss.tau": 0.3}, [])]:
        settings = settings | {"train.patience_steps": 300}  # the stand-in data is small
        assert (
            plan_of("ablation", "amazon-book", settings=settings)
            .rows[-1]
            .repeats[0]
            .configured.guesses
            == guesses
        )


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["demo", *CATALOGUE])
def test_every_built_in_study_plans_on_every_dataset(dataset):
    for study in study_names():
        for request in requests_for(study, [], [], Options(seeds=1)):
            plan = Planner(replace(DATASET, name=dataset)).plan(request)
            assert len({row.repeats[0].cell.key for row in plan.rows}) == len(plan.rows)


@pytest.mark.parametrize("file", sorted((FOLDER / "datasets").glob("*.toml")), ids=lambda f: f.stem)
def test_stored_settings_name_real_parts_and_keys_and_their_source(file):
    (grid,) = requests_for(
        "grid", list(ENCODERS), ["BPR"], Options(add=[f"MF+{x}" for x in LOSSES])
    )
    assert file.stem in ["demo", *CATALOGUE]
    for block in stored_rules(file.stem, "fast"):
        assert block.source != "user"
        assert set(block.encoders) <= {*ENCODERS, "plug-in"} and set(block.losses) <= {
            *LOSSES,
            "plug-in",
        }
        assert set(block.keys) <= set(keys_of(grid.rows))


def test_a_users_settings_are_their_own_whatever_they_are_called(tmp_path):
    (tmp_path / "c++").mkdir()
    shutil.copy(PARTS, tmp_path / "c++")
    study = tmp_path / "c++" / "my.toml"
    study.write_text('methods = ["MF+parts.py:Unusual", "parts.py:PairScorer+BPR"]')
    plan = plan_of(study, "yelp2018", settings={"loss.topk": 99})
    settings = settings_of(plan)
    assert (settings["MF-Unusual"]["loss.gamma"], settings["MF-Unusual"]["loss.topK"]) == (0.5, 99)
    assert settings["PairScorer-BPR"]["train.penalty"] == "decay"


def test_a_setting_that_only_later_trials_use_is_part_of_a_searchs_key():
    def key(alpha):
        options = Options(seeds=1, trials=3, settings={"encoder.alpha0": alpha})
        (request,) = requests_for("search", ["wLightGCN"], ["RCL"], options)
        return Planner(DATASET).plan(request).rows[0].repeats[0].search.key

    assert key(0.01) != key(50)


def test_a_methods_estimate_counts_its_loss():
    def seconds(**settings):
        method = Method("MF", "CL", {f"train.{key}": value for key, value in settings.items()})
        return method.needs(TrainingData(demo.generate().positives)).seconds

    assert seconds(batch_size=8192) > 2 * seconds(batch_size=8192, block_size=128)

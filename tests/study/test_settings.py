"""Which stored settings and ranges reach which rows, splits and recipes."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from search_spaces.schema.settings import FOLDER, stored_rules
from study.datasets import demo
from study.planning.options import Options
from study.planning.plan import Planner
from study.planning.plan_record import plan_record
from study.planning.requests import requests_for
from trainables.errors import InputError

DATASET = demo.generate(30, 40)
ORDERED = replace(
    DATASET, test=DATASET.negatives, split="given", order=np.arange(len(DATASET.positives))
)

LOOKALIKES = """
from trainables.encoders import Encoder, Model
from trainables.losses import Loss


class EASE(Model):
    class Config(Model.Config):
        ridge: float = 7

    def scorer(self): ...


class Deep(Encoder):
    class Config(Encoder.Config):
        layers: int = 9

    def embed(self, users, items): ...


class RCL(Loss):
    class Config(Loss.Config):
        alpha: float = 5
        tau: float = 3
        variant: str = "mine"

    def forward(self, output, batch): ...
"""


def plan_of(study, encoders=(), losses=(), dataset=DATASET, **options):
    (request,) = requests_for(str(study), encoders, losses, Options(**options))
    return Planner(dataset).plan(request)


def settings_of(row, repeat=0):
    return row.repeats[repeat].untuned.method.settings()


def test_a_setting_chosen_on_one_split_is_not_used_where_those_rows_are_test_rows(tmp_path):
    (tmp_path / "my.toml").write_text(
        'methods = ["MF-CL"]\n'
        "[[settings]]\nchosen_on_split = 0\nvalues = { train.l2 = 0.5 }\n"
        "[[settings]]\nchosen_on_split = 2\nvalues = { train.l2 = 0.25 }\n"
    )
    (row,) = plan_of(tmp_path / "my.toml").rows
    first, second, third = (settings_of(row, repeat)["train.l2"] for repeat in range(3))
    assert (first, third) == (0.5, 0.25) and second not in (first, third)

    # With given test rows, no validation row is ever a test row.
    (row,) = plan_of(tmp_path / "my.toml", dataset=ORDERED, settings={"data.split_seed": 1}).rows
    assert settings_of(row)["train.l2"] == 0.25


@pytest.mark.parametrize("file", sorted((FOLDER / "datasets").glob("*.toml")), ids=lambda f: f.stem)
def test_a_stored_choice_records_the_rows_that_made_it(file):
    for rule in stored_rules(file.stem, "paper"):
        if rule.source == "validation":
            on_another_draw = file.stem == "demo" and "another draw" in rule.tried
            assert rule.tried and (rule.chosen_on_split is not None or on_another_draw)


def test_a_table_says_where_a_setting_is_lent_to_other_splits(tmp_path):
    def notes(**options):
        plan = plan_of("ablation", dataset=replace(DATASET, name="lastfm"), **options)
        return " ".join(plan_record(plan, tmp_path).rows[-1].notes)

    assert "chosen on split 0" in notes(seeds=2) and "chosen on split 0" not in notes(seeds=1)
    assert "chosen on split 0" not in notes(seeds=2, trials=2, recipe="paper")


def test_settings_and_ranges_reach_only_the_parts_that_they_were_written_for(tmp_path):
    (tmp_path / "mine.py").write_text(LOOKALIKES)
    mine, yelp = f"{tmp_path}/mine.py", replace(DATASET, name="yelp2018")
    plan = plan_of(
        "grid", [f"{mine}:EASE", f"{mine}:Deep"], ["MSCL", f"{mine}:RCL"], yelp, recipe="paper"
    )
    ease, with_mscl, with_own = plan.rows
    assert settings_of(ease)["encoder.ridge"] == 7 and not ease.repeats[0].configured.notes
    assert (settings_of(with_mscl)["encoder.layers"], settings_of(with_own)["loss.tau"]) == (9, 3)
    assert "train.lr" in with_own.repeats[0].configured.guesses

    for space in (None, "paper"):
        (row,) = plan_of("search", [f"{mine}:Deep"], [f"{mine}:RCL"], space=space).rows
        assert all(key.startswith("train.") for key in row.repeats[0].search.ranges)


def test_fixed_negative_rows_are_refused_for_any_loss_that_shares_negatives():
    options = {"task": "labelled", "settings": {"train.negative_rows": "fixed"}}
    with pytest.raises(InputError, match="one negative a pair"):
        plan_of("grid", ["MF"], ["SSM"], **options)


@pytest.mark.parametrize(
    ("study", "options", "expected"),
    [
        ("ablation", {}, ("paper", "random", "ablation")),
        ("ablation", {"recipe": "fast"}, ("fast", "latest", "ablation-fast")),
        ("ablation", {"trials": 2}, ("fast", "latest", "ablation-tuned")),
        ("ablation", {"trials": 2, "recipe": "paper"}, ("paper", "latest", "ablation-tuned")),
        ("ablation", {"settings": {"data.validation": "latest"}}, ("paper", "latest", "ablation")),
        ("grid", {}, ("fast", "latest", "grid")),
        ("grid", {"recipe": "paper"}, ("paper", "random", "grid")),
        ("search", {}, ("fast", "latest", "search")),
        ("own.toml", {}, ("fast", "latest", "own")),
    ],
)
def test_the_default_recipe_and_validation(study, options, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.toml").write_text('methods = ["MF-CL"]')
    parts = (["MF"], ["CL"]) if study in ("grid", "search") else ([], [])
    record = plan_record(plan_of(study, *parts, ORDERED, seeds=1, **options), tmp_path)
    assert (record.recipe, record.validation, record.study) == expected


def test_a_value_per_pair_follows_the_datas_size(tmp_path):
    (tmp_path / "my.toml").write_text(
        'methods = ["MF-CL"]\n[[settings]]\nper_pair = { train.batch_size = 0.1 }'
    )
    for dataset, batch in [(DATASET, 32), (demo.generate(), 1024)]:
        (row,) = plan_of(tmp_path / "my.toml", dataset=dataset, seeds=1).rows
        assert settings_of(row)["train.batch_size"] == batch


@pytest.mark.slow
def test_planning_more_seeds_does_not_keep_more_splits():
    def memory(seeds):
        tracemalloc.start()
        plan = plan_of("grid", ["EASE"], dataset=dataset, seeds=seeds)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return held, plan

    dataset = demo.generate()
    assert memory(60)[0] < 1.5 * memory(6)[0]


def test_a_row_on_a_share_of_the_data_gets_a_batch_for_that_share(tmp_path):
    (tmp_path / "my.toml").write_text(
        'methods = ["MF-CL"]\nsweep = { data.fraction = [1, 0.25] }\n'
        "[[settings]]\nper_pair = { train.batch_size = 0.1 }"
    )
    rows = plan_of(tmp_path / "my.toml", dataset=demo.generate(), seeds=1).rows
    assert [settings_of(row)["train.batch_size"] for row in rows] == [1024, 256]


@pytest.mark.slow
def test_tuned_from_keeps_the_settings_that_had_no_effect_in_the_winner(quick, tmp_path):
    (tmp_path / "my.toml").write_text(
        'methods = ["MF-CL"]\n[[settings]]\nvalues = { train.block_size = 8 }'
    )
    quick("grid", "--encoders", "MF", "--losses", "CL", "--tune", 1, "--seeds", 1)
    done = quick(tmp_path / "my.toml", "--tuned-from", "grid-tuned", "--seeds", 1, "--dry-run")
    assert "0 to do, 1 done" in done.err

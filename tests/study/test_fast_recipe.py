"""The fast recipe's settings and search ranges follow the size of the data."""

import pytest

from search_spaces.schema.settings import DataCase, stored_rules
from search_spaces.schema.space import read_space
from study.planning.options import Options
from study.planning.requests import requests_for_methods
from study.planning.settings import configure
from tests.support import PARTS


def method_for(name, pairs, recipe="fast"):
    case = DataCase(frozenset(["log"]), "ranking", pairs)
    rules = [rule for rule in stored_rules("log", recipe) if rule.fits_data(case)]
    (request,) = requests_for_methods([name], Options(["log"]))
    return configure(request.rows[0], rules, case, None).method


@pytest.mark.parametrize("name", ["pLightGCN-RCL", "LightGCN-BPR", "MF-SSM"])
def test_small_data_trains_alike_under_both_recipes(name):
    assert method_for(name, 99_000).identity() == method_for(name, 99_000, "paper").identity()


@pytest.mark.parametrize("name", ["pLightGCN-RCL", "LightGCN-BPR", "MF-SSM"])
@pytest.mark.parametrize("pairs", [600_000, 6_000_000, 60_000_000])
def test_an_epoch_has_about_as_many_steps_on_any_large_graph(name, pairs):
    assert 17 <= pairs / method_for(name, pairs).settings()["train.batch_size"] <= 57


@pytest.mark.parametrize(
    ("name", "epochs"), [("wLightGCN-RCL", [4, 8]), ("LightGCN-BPR", [33, 67])]
)
def test_a_short_schedule_is_searched_around_the_rows_own_settings(name, epochs):
    method = method_for(name, 1_500_000)
    ranges = read_space("fast").ranges_for(method)
    assert ranges["train.epochs"].extremes == epochs
    assert all(ranges[key].holds(method.settings()[key]) for key in ("train.lr", "train.l2"))
    assert "train.penalty" not in ranges


@pytest.mark.parametrize("pairs", [200_000, 1_500_000])
@pytest.mark.parametrize(("plain", "weighted"), [("CL", "WCL"), ("PCL", "RCL")])
def test_a_loss_starts_at_the_same_sharpness_with_or_without_the_weighting(pairs, plain, weighted):
    own, other = (method_for(f"pLightGCN-{loss}", pairs).settings() for loss in (plain, weighted))
    matched = 1 / (1 / other["loss.tau"] + 0.72 * other["loss.gamma"])
    assert own["loss.tau"] == pytest.approx(matched, rel=0.02)


def test_a_constant_learning_rate_is_searched_in_the_default_space():
    method = method_for("wLightGCN-RCL", 10_000)
    assert read_space("fast").ranges_for(method) == read_space("default").ranges_for(method)


@pytest.mark.parametrize("loss", ["RCL", "BPR", f"{PARTS}:Hinge"])
def test_a_users_encoder_trains_as_lightgcn_does(loss):
    own, built_in = (
        method_for(f"{name}+{loss}", 10**6) for name in (f"{PARTS}:Hooked", "LightGCN")
    )
    assert own.configs()["train"].schedule == "linear"
    assert own.configs()["train"] == built_in.configs()["train"].model_copy(
        update={"layer_lr": 1e-3}
    )

"""What a part says about itself: its identity in a key, and its needs."""

import pytest

from tests.support import PARTS
from trainables.encoders import Encoder
from trainables.method.registry import ENCODERS, find_encoder
from trainables.needs import Sizes

YELP = Sizes(users=31_668, items=38_048, pairs=1_237_259, entities=90_000, triples=200_000)


@pytest.mark.parametrize("base", [ENCODERS["MF"].cls, Encoder])
def test_a_plug_ins_key_follows_the_built_in_classes_that_it_extends(base, monkeypatch):
    def identities():
        return [find_encoder(f"{PARTS}:{name}").identity for name in ("Hooked", "PairScorer")]

    extending, other = identities()
    monkeypatch.setattr(base, "revision", 2)
    assert identities() == [[*extending, f"{base.__name__} 2"], other]


def test_a_built_in_part_with_its_own_revision_follows_its_base_too(monkeypatch):
    monkeypatch.setattr(ENCODERS["KGNN-LS"].cls, "revision", 2)
    before = ENCODERS["KGNN-LS"].identity
    monkeypatch.setattr(ENCODERS["KGCN"].cls, "revision", 2)
    assert (before, ENCODERS["KGNN-LS"].identity) == (["KGNNLS", 2], ["KGNNLS", 2, "KGCN 2"])


def needs_of(name, sizes=YELP, **settings):
    cls = find_encoder(name).cls
    return cls.needs(cls.Config(**settings), sizes)


@pytest.mark.parametrize("name", [*ENCODERS, f"{PARTS}:PairScorer", f"{PARTS}:Constant"])
def test_every_model_needs_more_on_more_data(name):
    small, large = needs_of(name, Sizes(300, 400, 5000, 900, 2000)), needs_of(name)
    assert 0 < small.memory < large.memory
    assert 0 < small.total_seconds(1, 1, 1) < large.total_seconds(1, 1, 1)


def test_needs_are_near_what_was_measured_on_yelp2018():
    ease = needs_of("EASE")
    assert ease.memory == pytest.approx(6e9, rel=0.15)
    assert ease.total_seconds() == pytest.approx(1582, rel=0.3)
    for name, step, scoring in [("LightGCN", 0.156, 7.2), ("NGCF", 0.533, 22.8)]:
        needs = needs_of(name, layers=3)
        assert needs.step_seconds + 2048 * needs.pair_seconds == pytest.approx(step, rel=0.3)
        assert needs.scoring_seconds == pytest.approx(scoring, rel=0.3)
    assert needs_of("MF", Sizes(10, 1_000_000, 100), dim=4096).memory > 16e9

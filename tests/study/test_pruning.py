import optuna
import pytest

from study.search.pruning import Pruner, should_prune
from tests.support import pairs_of
from trainables.data import TrainingData
from trainables.method import Method

DATA = TrainingData(pairs_of([range(300)], 600))


def replay(method, trials):
    """The epoch at which each trial was pruned, or None."""
    study = optuna.create_study(direction="maximize", pruner=Pruner(method, DATA))
    cuts = []
    for values, scores in trials:
        trial = study.ask()
        trial.set_user_attr("values", values)
        if should_prune(trial, scores, 0):
            cuts.append(study.tell(trial, state=optuna.trial.TrialState.PRUNED).last_step)
        else:
            study.tell(trial, max(scores))
            cuts.append(None)
    return cuts


@pytest.mark.parametrize(
    ("loss", "searched", "epoch"),
    [
        ("RCL", {}, 10),
        ("BPR", {}, 10),
        ("CE", {}, 5),  # its epoch has as many label-0 rows again
        ("RCL", {"train.batch_size": 20}, 20),
    ],
)
def test_the_first_cut_waits_300_steps_whatever_the_loss_and_the_batch(loss, searched, epoch):
    method = Method("LightGCN", loss, {"train.batch_size": 10})
    assert replay(method, [({}, [1] * 30), (searched, [0] * 30)]) == [None, epoch]


def test_under_a_falling_rate_a_late_riser_and_a_long_schedule_survive_and_a_laggard_does_not():
    method = Method("MF", "CL", {"train.schedule": "linear", "train.epochs": 6})
    leaders = [
        ({}, [0.5, 0.6, 0.6, 0.65, 0.68, 0.7]),
        ({}, [0.3, 0.4, 0.45, 0.55, 0.65, 0.71]),
        ({}, [0.6, 0.65, 0.66, 0.67, 0.68, 0.69]),
    ]
    late_riser = ({}, [0.3, 0.39, 0.44, 0.56, 0.7, 0.75])
    long = ({"train.epochs": 12}, [0.1, 0.2, 0.3, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.7, 0.75, 0.8])
    laggard = ({}, [0.1, 0.2, 0.25, 0.3, 0.32, 0.33])
    assert replay(method, [*leaders, late_riser, long, laggard]) == [None] * 5 + [2]


@pytest.mark.parametrize(("encoder", "cut"), [("EGCF", 25), ("SimGCL", 2)])
def test_no_trial_is_cut_within_a_dip_that_its_model_declares(encoder, cut):
    method = Method(encoder, "BPR", {"train.patience_steps": 0})
    dipping = [0.6] * 20 + [0.75] * 10
    trials = [({}, [0.7] * 30), ({}, dipping), ({}, [0.1] * 30)]
    assert replay(method, trials) == [None, None if encoder == "EGCF" else cut, cut]

import pytest

from tests.support import PARTS, snapshot

FILES = {
    "broken.toml": "methods = [",
    "pasted.toml": 'methods\N{NO-BREAK SPACE}= ["MF-BPR"]',
    "empty.toml": 'title = "x"',
    "typo.toml": 'method = ["MF-BPR"]',
    "key.toml": 'methods = ["MF-BPR"]\n[[settings]]\nvalues = { train.rl = 1 }',
    "sweep.toml": 'methods = ["MF-CL"]\nsweep = { loss.gamma = [1, 2] }',
    "metric.toml": 'methods = ["MF-CL"]\nmetrics = ["recal_at_20"]',
    "cells.toml": 'methods = ["MF-CL"]',
    "bad/train.txt": "0,1,2",
    "bad/test.txt": "0 3",
}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ablatoin", "unknown study 'ablatoin'; did you mean ablation?"),
        ("ablation --only pLightGCN-RLC", "unknown method"),
        ("ablation --add MF+nope", "unknown loss 'nope'"),
        ("ablation --set loss.tua=1", "did you mean loss.tau?"),
        ("ablation --set lr=1", "did you mean train.lr?"),
        ("ablation --set loss.tau=-1", "loss.tau = -1"),
        ("ablation --set loss.tau=0,2", "loss.tau = '0,2'"),
        ("ablation --set train.epochs=1.5", "train.epochs = 1.5"),
        ("ablation --set train.sampler=all", "'per_user' or 'one_pass'"),
        ("ablation --set data.split_seed=-1", "data.split_seed = -1"),
        ("ablation --set loss.tau", "expected KEY=VALUE"),
        ("ablation --seeds 0", "--seeds"),
        ("ablation --seeds many", "--seeds"),
        ("ablation --sedes 2", "--sedes"),
        ("ablation --protocol test", "unknown protocol"),
        ("ablation --protocol paper --validation-only", "forbids"),
        ("ablation --cpus-per-trial 0", "--cpus-per-trial"),
        ("ablation --datasets yelp", "did you mean yelp2018?"),
        ("ablation --datasets ./nowhere", "does not exist"),
        ("ablation --datasets demo,bad", "train.txt, line 1"),
        ("ablation --encoders MF", "--add"),
        ("ablation --recipe quick", "unknown recipe"),
        ("ablation --set data.validation=latest", "order of its users' items is not known"),
        ("ablation --name mine", "--name belongs to grid, search and best"),
        ("grid --encoders EASE --name ../up", "letters, digits"),
        ("grid --encoders EASE --name Cells", "uses that folder itself"),
        ("grid --encoders MF", "needs --losses"),
        ("grid --encoders MF --losses BPR --datasets paper", "no paper's datasets"),
        ("grid --encoders MF --losses missing.py:Loss", "no file"),
        ("grid --encoders {parts}:PairScorer --losses CL", "needs vectors"),
        ("missing.toml", "cannot read missing.toml"),
        ("broken.toml", "broken.toml"),
        ("pasted.toml", "no-break spaces"),
        ("grid --encoders MF --losses BPR --set encoder.dim=100000000", "GB of memory"),
        ("empty.toml", "names no methods"),
        ("typo.toml", "method: unknown key"),
        ("key.toml", "did you mean train.lr?"),
        ("sweep.toml", "cannot be swept"),
        ("metric.toml", "did you mean recall_at_20?"),
        ("cells.toml", "rename"),
        ("ablation --results empty.toml/below", "cannot write to the results folder"),
        ("report --results nowhere", "holds no results"),
        ("ui --results nowhere", "holds no results"),
        ("data nothing", "unknown dataset"),
    ],
)
def test_one_line_and_status_2_before_ray_starts(words, cause, cli, results, monkeypatch):
    monkeypatch.chdir(results.parent)
    monkeypatch.setattr("study.execution.executor.Executor.start", pytest.fail)
    for name, text in FILES.items():
        (results.parent / name).parent.mkdir(exist_ok=True)
        (results.parent / name).write_text(text)
    before = snapshot(results.parent)
    done = cli(*(word.format(parts=PARTS) for word in words.split()))
    assert done.status == 2
    assert cause in done.err and len(done.err.splitlines()) == 1
    assert snapshot(results.parent) == before

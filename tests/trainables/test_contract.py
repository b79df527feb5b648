import pytest

from trainables.contract import check
from trainables.method.registry import ENCODERS, LOSSES

START = """
import os, torch
from trainables.batch import Vectors
from trainables.encoders import Encoder, FittedModel
from trainables.losses import Loss
"""
LOSS = (
    START + "class Mine(Loss):\n    calls = 0\n    def forward(self, output, batch):\n        {}\n"
)
ENCODER = START + "class Mine(Encoder):\n    def embed(self, users, items):\n        {}\n"
FITTED = START + "class Mine(FittedModel):\n    scorer = None\n    def fit(self, data, device): {}"


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ENCODERS, *LOSSES])
def test_every_built_in_part_keeps_the_contract(name):
    check(name)


@pytest.mark.parametrize(
    ("template", "line", "fault"),
    [
        (LOSS, "return -output.positive_scores", "take its mean"),
        (LOSS, "return output.positive_scores.detach().mean()", "does not depend on any parameter"),
        (LOSS, "return output.positive_scores.sum() / (len(batch.users) - 1)", "a batch of 1"),
        (LOSS, "return output.positive_scores.sum() * 0", "no gradient reaches"),
        (
            LOSS,
            "return (output.positive_scores - os.urandom(1)[0] / 256).square().mean()",
            "two runs differ",
        ),
        (
            LOSS,
            "self.calls += 1; return output.positive_scores.mean() * self.calls",
            "a resumed run",
        ),
        (LOSS, "return output.scores", "mine.py, line 9: AttributeError"),
        (
            ENCODER,
            "return Vectors(*(r - r.mean(0) for r in self.table_rows(users, items)))",
            "one row for each id",
        ),
        (
            ENCODER,
            "return Vectors(*(torch.dropout(r, 0.5, True) for r in self.table_rows(users, items)))",
            "scoring twice",
        ),
        (ENCODER + "    seeded = False", "return self.table_rows(users, items)", "two seeds"),
        (FITTED, "self.counts = data.interactions.item_degrees", "fit sets self.counts"),
    ],
)
def test_a_broken_part_is_told_why(tmp_path, template, line, fault):
    (tmp_path / "mine.py").write_text(template.format(line))
    with pytest.raises(AssertionError, match=fault):
        check(f"{tmp_path}/mine.py:Mine")

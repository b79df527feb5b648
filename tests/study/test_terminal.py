"""Tables, claims and `list` in a terminal of a given width."""

import re

import pytest

from search_spaces.built_in import study_names
from study.commands.tables import show_study
from study.display.console import output, print_table
from tests.study.made_up import cell_of, record_of
from tests.support import PARTS


@pytest.fixture
def terminal(monkeypatch):
    def set_width(width):
        monkeypatch.setattr(output, "_force_terminal", True)
        monkeypatch.setattr(output, "_width", width)

    return set_width


def plain(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


@pytest.mark.parametrize("width", [30, 60, 80, 120])
def test_a_study_fits_the_terminal_with_every_digit(terminal, capsys, width):
    metrics = ["recall_at_20", "ndcg_at_20", "recall_at_50", "ndcg_at_50"]
    name = "a row with a name that is long (positives=8)"
    claims = [{"text": "A claim that takes many words " * 3, "beats": {name: ["B"]}}]
    record = record_of({name: [0, 0], "B": [0, 0]}, metrics=metrics, claims=claims)
    for number, key in enumerate(record.cells):
        scores = {metric: (n + 1) / 10 + number**2 / 100 for n, metric in enumerate(metrics)}
        record.cells[key] = cell_of(key, 0, test=scores)
    terminal(width)
    show_study(record)
    text = plain(capsys.readouterr().out)
    assert max(map(len, text.splitlines())) <= width
    assert all(f"0.{n}050 ± 0.0071" in text and f"0.{n}650 ± 0.0354" in text for n in range(1, 5))
    assert "inconclusive" in text and "(positives=8)" in text and "…" not in text


def test_a_table_that_goes_to_a_file_is_never_wrapped(capsys):
    print_table(["Key", "Meaning"], [["a", "word " * 40 + "end"]])
    assert len(capsys.readouterr().out.splitlines()) == 3


def test_list_is_one_screen_and_names_everything(terminal, cli):
    terminal(80)
    lines = plain(cli("list").out).splitlines()
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    words = set(re.split(r"[\s,]+", " ".join(lines)))
    assert words >= {*study_names(), "yelp2018", "LR-GCCF", "SL@K"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Ablation", "Claim: CL beats BPR"),
        ("studies", "Effect of the temperature"),
        ("yelp2018", "to download"),
        ("wcl", "0 (fixed)"),
        ("losses", "Bayesian personalised ranking"),
        ("pLightGCN-RCL", "loss.lambda"),
        ("LightGCN++", "encoder.layers"),
        ("time", "time.trend"),
        ("train.lr", "every method"),
        ("tau", "loss.tau"),
        ("paper", "loss.gamma"),
        (f"{PARTS}:Hinge", "loss.margin"),
    ],
)
def test_list_describes_one_name_within_the_terminal(terminal, cli, name, expected):
    terminal(80)
    done = cli("list", name)
    lines = plain(done.out).splitlines()
    assert done.status == 0 and expected in " ".join(" ".join(lines).split())
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize(("name", "hint"), [("ablaton", "ablation"), ("loss.tua", "loss.tau")])
def test_list_suggests_a_name(cli, name, hint):
    done = cli("list", name)
    assert done.status == 2 and f"did you mean {hint}?" in done.err

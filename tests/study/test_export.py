"""An export gives `recommend`'s lists, needs only NumPy and SciPy, and fails in one clear way."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from study import api
from study.datasets import demo
from study.datasets.ages import everything_with_ages
from study.recommend import export, outputs
from study.recommend.histories import read_histories
from study.serving import ExportError, load_model
from tests.trainers import trainer_of
from trainables.contract import check
from trainables.encoders.exporting import checked_form
from trainables.errors import InputError
from trainables.host.device import CPU, using_threads
from trainables.portable import ItemScores
from trainables.portable.folder import manifest_text

PAIRS = demo.generate(40, 60).positives
ODD = {0: "007", 1: "7", 2: "=1+1", 3: "Zoë"}
LOG = pd.DataFrame(
    {
        "user": [ODD.get(user, f"u{user}") for user in PAIRS.users],
        "item": [ODD.get(item, str(100 + item)) for item in PAIRS.items],
        "rating": np.where((np.arange(len(PAIRS)) % 9 == 0) | (PAIRS.users == 5), 1, 5),
        "time": np.random.default_rng(0).permutation(len(PAIRS)),
    }
)
NEW = LOG[LOG.rating == 5].assign(user="new " + LOG.user)
PLUGINS = """
import torch
from trainables.batch import Vectors
from trainables.encoders import Encoder, Model

class Squashed(Encoder):
    def embed(self, users, items):
        return Vectors(*(rows.tanh() for rows in self.table_rows(users, items)))

class Opaque(Model):
    def scorer(self):
        return lambda users: torch.arange(self.n_items).float().repeat(len(users), 1)
"""
WITHOUT_THE_REST = """
import json, sys
class Only:
    def find_spec(self, name, path=None, target=None):
        top = name.split(".")[0]
        if top not in {*sys.stdlib_module_names, "numpy", "scipy", "study", "trainables"}:
            if not top.startswith("_"):
                raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Only())
import pkgutil
from study.serving import load_model
from trainables.portable.files import KINDS
for place in KINDS.values():
    pkgutil.resolve_name("trainables.portable." + place)
model = load_model(sys.argv[1])
print(json.dumps({user: model.recommend(user, 5) for user in model.user_ids}))
"""


@pytest.fixture(scope="module")
def dataset():
    return api.load(LOG, min_rating=4, split="latest")


def exported(dataset, folder, encoder="Popularity", loss=None, settings=None):
    trainer = trainer_of(encoder, loss, settings or {}, everything_with_ages(dataset))
    model = outputs.recommender(trainer, dataset)
    ids = outputs.logged_users(dataset), dataset.item_ids
    export.write_export(folder, model, *ids, {"method": encoder})
    return model


def by_first_column(table, column="item"):
    frame = table if isinstance(table, pd.DataFrame) else table.to_pandas()
    return frame.astype(str).groupby(frame.columns[0])[column].agg(list).to_dict()


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [
        ("Popularity",),
        ("ItemKNN", None, {"encoder.nearest": 2}),
        ("EASE", None, {"time.recency": 2, "time.trend": 1}),
        ("ChebyCF", None, {"encoder.rank": 4, "time.recency": 2}),
        ("LightGCN", "BPR", {"time.recency": 2}),
        ("Blend", None, {"encoder.degree_power": 0.2}),
        ("Mult-VAE", None, {"encoder.hidden": 5, "encoder.dim": 3}),
    ],
    ids=lambda method: method[0],
)
def test_an_export_gives_the_lists_of_recommend(dataset, tmp_path, method, monkeypatch):
    monkeypatch.setattr(outputs, "_SCORES_AT_ONCE", 1000)
    model, served = exported(dataset, tmp_path, *method), load_model(tmp_path)
    users, owned = [*served.user_ids, "stranger"], by_first_column(LOG)
    histories = read_histories(NEW, dataset)
    for top in (3, 1000):
        with using_threads(2):
            lists = by_first_column(outputs.lists(model, dataset, users, top))
            new = by_first_column(outputs.lists_for(model, dataset, histories, top))
            similar = by_first_column(outputs.neighbours(model, dataset, top), "similar")
        assert lists == {user: served.recommend(user, top) for user in users}
        assert not any(set(lists[user]) & set(owned[user]) for user in owned)
        for user, items in by_first_column(NEW.sort_values("time")).items():
            assert new[user] == served.recommend_for(items, top)
            assert len(set(new[user]) - set(items)) == min(top, len(served.item_ids) - len(items))
        assert len(similar) > 30 and len(outputs.lists(model, dataset, [], top)) == 0
        for item in served.item_ids:
            assert similar.get(item, []) == served.similar(item, top)
            assert item not in similar.get(item, [])


def test_neighbours_are_the_nearest_by_cosine(dataset, tmp_path):
    by_users = dataset.everything.matrix().toarray().T
    for method in [("MF", "BPR"), ("Popularity",)]:
        form, served = exported(dataset, tmp_path, *method).form, load_model(tmp_path)
        vectors = getattr(form, "items", by_users)
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        cosines = pd.Series(units @ units[4], served.item_ids).drop(served.item_ids[4])
        found = served.similar(served.item_ids[4], 1000)
        assert np.allclose(cosines[found], cosines[cosines > 0].sort_values(ascending=False))


def test_ids_may_be_numbers_and_unknown_ones_get_the_popular_items(dataset, tmp_path):
    exported(dataset, tmp_path, "EASE")
    model = load_model(str(tmp_path))
    assert model.recommend(7) == model.recommend("7") != model.recommend("007")
    expected = model.recommend_for(["110"])
    for items in ("110", 110, [110.0, "gone", np.int32(110)], iter(["110"])):
        assert model.recommend_for(items) == expected
    counts = LOG[LOG.rating == 5].item.value_counts()
    popular = model.recommend("stranger", 5)
    assert counts[popular].tolist() == counts.tolist()[:5]
    assert model.recommend_for([], 5) == model.recommend_for(["gone"], 5) == popular
    assert model.similar("gone") == []
    for top in (0, -1, 2.5):
        with pytest.raises(ValueError, match="top must be"):
            model.recommend("7", top)


def test_any_damage_gets_one_error_or_does_no_harm(dataset, tmp_path):
    exported(dataset, tmp_path, "EASE")
    expected, rng = load_model(tmp_path).recommend("7"), np.random.default_rng(0)
    for file in sorted(tmp_path.iterdir()):
        whole, refused = file.read_bytes(), 0
        for place in [*range(0, 200, 7), *rng.integers(len(whole), size=30), len(whole) - 9]:
            flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            for content in (flipped, whole[:place]):
                file.write_bytes(content)
                try:
                    assert load_model(tmp_path).recommend("7") == expected
                except ExportError:
                    refused += 1
        file.unlink()
        with pytest.raises(ExportError, match=file.name):
            load_model(tmp_path)
        file.write_bytes(whole)
        assert refused > 100


def test_other_arrays_a_pickle_and_a_newer_export_are_refused(dataset, tmp_path):
    exported(dataset, tmp_path)
    file = tmp_path / "manifest.json"
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps(manifest, indent=4).replace("\n", "\r\n"), "utf-8-sig")
    assert load_model(tmp_path).about == {"method": "Popularity"}

    def refused(content, cause):
        file.write_bytes(content)
        with pytest.raises(ExportError, match=cause):
            load_model(tmp_path)

    refused(json.dumps(manifest | {"format": 2}).encode(), "format 2, from a newer")
    refused(json.dumps(manifest | {"item_ids": manifest["item_ids"][1:]}).encode(), "has changed")
    refused(b"[]", "not the manifest")
    del manifest["sha256"]
    refused(manifest_text(manifest | {"model": {"kind": "oracle"}}), "from a newer")
    archive = tmp_path / manifest["archive"]
    arrays = dict(np.load(archive))
    for priority in (arrays["model.priority"][::-1], np.array([print])):
        np.savez(archive, **arrays | {"model.priority": priority})
        refused(manifest_text(manifest), "is cut short or has changed")


def test_an_export_replaces_only_an_earlier_export(dataset, tmp_path, monkeypatch):
    mine = {"notes.txt": "a", "arrays-0123456789ab.npz": "b"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    exported(dataset, tmp_path)
    exported(dataset, tmp_path, "EASE")

    def full_disk(content):
        raise OSError("No space left on device")

    monkeypatch.setattr(export, "manifest_text", full_disk)
    with pytest.raises(OSError):
        exported(dataset, tmp_path)
    assert load_model(tmp_path).about == {"method": "EASE"} and len([*tmp_path.iterdir()]) == 4
    assert all((tmp_path / name).read_text() == text for name, text in mine.items())

    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    for folder, cause in [(tmp_path, "would be lost"), (tmp_path / "notes.txt/a", "in the way")]:
        with pytest.raises(InputError, match=cause):
            exported(dataset, folder)


def test_a_wrong_form_and_one_that_needs_its_own_code_are_refused(dataset, tmp_path, monkeypatch):
    @dataclass(frozen=True)
    class Mine(ItemScores):
        pass

    trainer = trainer_of("Popularity", None, {}, dataset.everything)
    counts = dataset.everything.item_degrees
    monkeypatch.setattr(type(trainer.model), "portable", lambda *_: ItemScores(counts + 1))
    with pytest.raises(InputError, match="other scores than its scorer"):
        checked_form(trainer.model, trainer.data, CPU)
    monkeypatch.setattr(type(trainer.model), "portable", lambda *_: Mine(counts))
    with pytest.raises(InputError, match="cannot hold a Mine"):
        exported(dataset, tmp_path)
    assert not [*tmp_path.iterdir()]


@pytest.mark.slow
def test_a_plug_in_is_served_without_its_file_or_any_other_library(quick, cli, results, tmp_path):
    log, plugins, folder = tmp_path / "log.csv", tmp_path / "mine.py", tmp_path / "model"
    LOG[["user", "item"]].to_csv(log, index=False)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    plugins.write_text(PLUGINS)
    encoders = f"{plugins}:Squashed,{plugins}:Opaque"
    quick("grid", "--encoders", encoders, "--losses", "BPR", "--datasets", log, "--seeds", 1)

    def run(command, method, *words):
        return cli(command, "--datasets", log, "--results", results, "--method", method, *words)

    def table(method, *words):
        done = run("recommend", method, "--top", 5, "--output", tmp_path / "out.parquet", *words)
        assert done.status == 0, done.err
        return pd.read_parquet(tmp_path / "out.parquet")

    history = ["--history", tmp_path / "new.csv"]
    for command, words, cause in [
        ("export", [], "Opaque cannot be exported: only its own code"),
        ("recommend", history, "Opaque cannot serve --history"),
        ("recommend", ["--similar"], "Opaque cannot serve --similar"),
        ("recommend", ["--similar", *history], "different tables"),
        ("recommend", [*history, "--output", history[1]], "which this command reads"),
    ]:
        done = run(command, "Opaque", *words)
        assert done.status == 2 and cause in done.err
    assert not (results / "refits").exists() and len(table("Opaque")) == 5 * PAIRS.n_users

    lists, new, similar = (table("Squashed-BPR", *words) for words in ([], history, ["--similar"]))
    assert run("export", "Squashed-BPR", "--output", folder).status == 0
    given = {"data": log, "method": "Squashed-BPR", "results": results}
    assert by_first_column(api.recommend(**given, history=NEW, top=5)) == by_first_column(new)
    assert api.similar_items(**given, top=5).similar.tolist() == similar.similar.tolist()
    assert api.export(**given) == results / "recommendations/log-model"
    plugins.unlink()
    log.unlink()
    served = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_THE_REST, folder], cwd=Path(__file__).parents[2]
    )
    assert json.loads(served) == by_first_column(lists)
    model = load_model(folder)
    assert by_first_column(new)["new 7"] == model.recommend_for(NEW.item[NEW.user == "new 7"], 5)
    assert by_first_column(similar, "similar")["Zoë"] == model.similar("Zoë", 5)


@pytest.mark.slow
def test_the_documented_plug_in_with_a_form_of_its_own_keeps_the_contract(tmp_path):
    page = (Path(__file__).parents[2] / "docs/own-methods.md").read_text()
    code = re.search(r"## Exporting.*?```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "right.py").write_text(code)
    check(f"{tmp_path}/right.py:Together")
    (tmp_path / "wrong.py").write_text(code.replace("self.counts)", "2 * self.counts)"))
    with pytest.raises(AssertionError, match="other scores than its scorer"):
        check(f"{tmp_path}/wrong.py:Together")

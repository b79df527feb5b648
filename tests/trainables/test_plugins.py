import sys

import pytest

from trainables.errors import InputError
from trainables.method import Method

LOSS = """
from trainables.losses import Loss
from {helper} import SCALE

class Mine(Loss):
    scale = SCALE

    def forward(self, output, batch):
        return -output.positive_scores.mean()
"""


@pytest.mark.parametrize(
    ("name", "folder", "helper"),
    [
        ("mine.py:Mine", ".", "my_helper"),
        ("mine:Mine", ".", "my_helper"),
        ("my_package.mine:Mine", "my_package", ".my_helper"),
    ],
)
def test_the_revision_follows_the_file_and_its_local_imports(
    tmp_path, monkeypatch, name, folder, helper
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    folder = tmp_path / folder
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(LOSS.format(helper=helper))
    (folder / "my_helper.py").write_text("SCALE = 1\n")
    first = Method("MF", name).identity()
    (folder / "unrelated.py").write_text("")
    assert Method("MF", name).identity() == first

    (folder / "my_helper.py").write_text("SCALE = 20\n")
    assert Method("MF", name).identity() != first
    assert Method("MF", name).parts["loss"].cls.scale == 20


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1\ny = (\n", "bad.py, line 2"),
        ("x = 1\n\ny = 1 / 0\n", "bad.py, line 3: ZeroDivisionError"),
        ("x = 1\n", "no class 'Mine'"),
        ("from trainables.losses import Loss\nclass Mine(Loss): pass\n", "must define forward"),
    ],
)
def test_a_fault_in_a_plugin_names_the_users_line(tmp_path, text, message):
    (tmp_path / "bad.py").write_text(text)
    with pytest.raises(InputError, match=message):
        Method("MF", f"{tmp_path}/bad.py:Mine")


@pytest.mark.parametrize(
    ("name", "helper", "helper_file"),
    [
        ("models/mine.py:Mine", "common", "common.py"),
        ("models/mine.py:Mine", "common", "elsewhere/common.py"),
        ("models.mine:Mine", ".", "models/__init__.py"),
    ],
)
def test_a_helper_in_the_working_folder_on_the_path_or_in_the_package_is_frozen_and_in_the_key(
    tmp_path, monkeypatch, name, helper, helper_file
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "elsewhere"))
    for folder in ("models", "elsewhere"):
        (tmp_path / folder).mkdir()
    (tmp_path / "models/mine.py").write_text(LOSS.format(helper=helper))
    (tmp_path / helper_file).write_text("SCALE = 1\n")
    first = Method("MF", name)
    (tmp_path / helper_file).write_text("SCALE = 2\n")
    second = Method("MF", name)
    assert first.identity() != second.identity()
    assert [each.parts["loss"].cls.scale for each in (first, second)] == [1, 2]

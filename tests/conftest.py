import shutil
import signal
from types import SimpleNamespace

import pytest
import torch

# These two set the switches that keep Ray and MLflow off the network.
import study.execution
import study.tracking  # noqa: F401
from study.datasets import demo
from study.datasets.splits import split_for_ranking
from study.run import main
from tests.servers import MlflowServer
from tests.support import write_lists

torch.set_num_threads(1)
# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def no_real_datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("STUDY_DATA", str(tmp_path / "study-data"))
    # Nothing listens there, so a download that no test meant fails on this machine.
    monkeypatch.setattr("study.datasets.catalogue.HOST", "http://127.0.0.1:1")


@pytest.fixture(scope="session")
def split():
    return split_for_ranking(demo.generate(60, 80), seed=0)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, split):
    """A dataset folder that trains in a moment."""
    folder = tmp_path_factory.mktemp("data") / "tiny"
    return write_lists(folder, split.all_training.interactions, split.test)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from study.tracking import database

    file = tmp_path_factory.mktemp("store") / "mlflow.db"
    database.prepare(file)
    return file


@pytest.fixture
def results(tmp_path, empty_store):
    """A results folder whose MLflow tables exist already, since making them takes seconds."""
    folder = tmp_path / "results"
    folder.mkdir()
    shutil.copy(empty_store, folder)
    return folder


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def quick(cli, tiny, results):
    """Runs a study without Ray, on the tiny dataset, for two epochs. Later options win."""

    def run(*words, status=0):
        datasets = [] if "--datasets" in words else ["--datasets", tiny]
        defaults = ["--inline", "--results", results, "--seeds", 2, "--set", "train.epochs=2"]
        done = cli(words[0], *defaults, *datasets, *words[1:])
        assert done.status == status, done.err
        return done

    return run


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, empty_store):
    server = MlflowServer(tmp_path_factory.mktemp("server"), empty_store)
    server.start()
    yield server
    server.stop()


@pytest.fixture
def signals(tmp_path):
    """The folder of the `Held` loss, holding."""
    folder = tmp_path / "signals"
    folder.mkdir()
    (folder / "hold").touch()
    yield folder
    (folder / "hold").unlink(missing_ok=True)

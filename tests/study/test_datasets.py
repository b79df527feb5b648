import functools
import http.server
import threading

import numpy as np
import pytest

from study.datasets import catalogue, demo, load_dataset
from study.datasets.catalogue import Entry, blob_id
from study.datasets.splits import default_split_seed, split_for_ranking
from tests.support import as_set
from trainables.errors import InputError


@pytest.fixture
def load(tmp_path):
    def write_and_load(**files):
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / f"{name}.txt").write_bytes(data)
        return load_dataset(str(tmp_path))

    return write_and_load


def named(dataset, pairs):
    return {(dataset.user_ids[user], dataset.item_ids[item]) for user, item in as_set(pairs)}


@pytest.mark.parametrize(
    "test",
    ["0 3\n1 \n", "0 3\r\n1 \r\n", "0 3\r1\r", "\ufeff0\t3", "\n\n  0   3  \n\n", "0 3\n0 3\n"],
)
def test_a_test_file_as_people_save_it(load, test):
    dataset = load(train="0 1 2\n1 2 3\n", test=test)
    assert named(dataset, dataset.test) == {("0", "3")}
    assert dataset.test.user_degrees.tolist() == [1, 0]


def test_repeats_weigh_one_and_training_pairs_leave_the_test_set(load, cli, tmp_path):
    dataset = load(train="0 1 1 2\n", test="0 2 3\n")
    assert named(dataset, dataset.positives) == {("0", "1"), ("0", "2")}
    assert named(dataset, dataset.test) == {("0", "3")}
    summary = " ".join(cli("data", tmp_path).out.split())
    assert "repeats of a pair 1" in summary
    assert "also training pairs 1" in summary


def test_ids_are_text_and_large_ones_cost_nothing(load):
    dataset = load(train=f"7 007 7\n{10**30} 7 10\n", test="7 10")
    assert (dataset.user_ids, dataset.item_ids) == (["7", str(10**30)], ["7", "10", "007"])


def test_what_is_chosen_on_depends_on_neither_row_order_nor_the_test_file(load):
    first = load(train="5 1 2 30\n2 2 4\n", test="5 4\n")
    second = load(train="2 4\n5 30\n2 2\n5 2\n5 1\n", test="0 0 3\n5 99\n")
    splits = [split_for_ranking(dataset, 0) for dataset in (first, second)]
    assert splits[0].selection.fingerprint == splits[1].selection.fingerprint
    assert splits[1].all_training.n_items == 7


def test_a_label_0_row_is_not_in_the_graph(load):
    dataset = load(ratings_final="0 0 1\n0 1 0\n", kg_final="0 4 77\n1 4 0\n")
    assert named(dataset, dataset.positives) == {("0", "0")}
    assert named(dataset, dataset.negatives) == {("0", "1")}
    assert dataset.graph.triples.tolist() == [[0, 0, 2], [1, 0, 0]]


def test_a_label_0_row_is_never_to_be_recommended(load):
    dataset = load(ratings_final="0 0 1\n0 1 0\n1 1 1\n")
    assert dataset.dropped_pairs and named(dataset, dataset.dropped_pairs) == {("0", "1")}


def test_labelled_rows_read_the_same_from_npy(load, tmp_path):
    rows = [[0, 0, 1], [0, 10, 0], [3, 2, 1]]
    text = load(ratings_final="\n".join(" ".join(map(str, row)) for row in rows))
    (tmp_path / "ratings_final.txt").write_text("")
    np.save(tmp_path / "ratings_final.npy", np.array(rows, np.int32))
    assert load().positives.fingerprint == text.positives.fingerprint
    np.save(tmp_path / "ratings_final.npy", np.array(rows, object))
    with pytest.raises(InputError, match="not a plain NumPy"):
        load()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"train": "0,1\n", "test": "0 2"}, r"train.txt, line 1: there is no header"),
        ({"train": "0 1\n\n1 -2\n", "test": "0 2"}, r"train.txt, line 3: .* found '1 -2'"),
        ({"train": "0\n1\n", "test": "0 2"}, "train.txt has no interactions"),
        ({"train": "0 1", "test": ""}, "test.txt is empty"),
        ({"train": "0 1", "test": "0 1"}, "also in training"),
        ({"train": "0 1"}, "cannot read .*test.txt"),
        ({"ratings_final": "0 1 1\n0 2\n"}, "line 2: expected 3 values"),
        ({"ratings_final": "0 1 1\n\n0 2 5\n"}, "line 3: the label 5 is not 0 or 1"),
        ({"ratings_final": "0 1 0\n"}, "no interactions"),
    ],
)
def test_a_malformed_file_is_refused_with_its_place(load, files, message):
    with pytest.raises(InputError, match=message):
        load(**files)


@pytest.mark.parametrize("seed", range(3))
def test_parts_are_disjoint_complete_and_of_the_stated_sizes(seed):
    dataset = demo.generate(50, 200, seed)
    split = split_for_ranking(dataset, seed)
    train, validation = split.selection.train.interactions, split.selection.validation
    assert len(train) + len(validation) + len(split.test) == len(dataset.positives)
    assert as_set(train) | as_set(validation) | as_set(split.test) == as_set(dataset.positives)
    degrees = dataset.positives.user_degrees
    assert (abs(split.test.user_degrees - 0.2 * degrees) <= 0.5).all()
    known = degrees - split.test.user_degrees
    assert (abs(validation.user_degrees - np.maximum(1, 0.1 * known)) <= 0.5 + 1e-9).all()
    assert split_for_ranking(dataset, seed + 1).fingerprint != split.fingerprint


def test_a_given_test_split_is_kept_and_a_lone_item_stays_in_training(load):
    dataset = load(train="0 1\n1 1 2\n", test="0 2\n")
    split = split_for_ranking(dataset, 0)
    assert split.test is dataset.test
    assert split.selection.validation.user_degrees.tolist() == [0, 1]
    assert (default_split_seed(dataset, 2), default_split_seed(demo.generate(), 2)) == (0, 2)


def test_the_demo_has_skewed_popularity_and_a_graph():
    dataset = demo.generate()
    counts = np.sort(dataset.positives.item_degrees)[::-1]
    assert counts[: len(counts) // 5].sum() > 0.45 * counts.sum()
    assert dataset.synthetic and dataset.graph.n_relations == 3
    assert not as_set(dataset.positives) & as_set(dataset.negatives)


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The catalogue's `gowalla`, as two small files on a loopback server."""
    files = {"train.txt": b"0 1 2\n1 2 3\n", "test.txt": b"0 3\n"}
    folder = tmp_path / "site" / "origin"
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    entry = Entry("", "origin", {name: blob_id(folder / name) for name in files})
    monkeypatch.setitem(catalogue.CATALOGUE, "gowalla", entry)
    handler = functools.partial(Quiet, directory=folder.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(catalogue, "HOST", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


def test_the_checksum_is_gits_blob_id(tmp_path):
    (tmp_path / "file").write_bytes(b"hello\n")
    assert blob_id(tmp_path / "file") == "ce013625030ba8dba906f756967f9e9ca394464a"


def test_a_dataset_is_downloaded_once_with_a_progress_bar(served, cli):
    done = cli("data", "Gowalla")
    assert done.status == 0 and "gowalla/train.txt" in done.err and "12/12 bytes" in done.err
    (served / "train.txt").unlink()
    assert len(load_dataset("gowalla").positives) == 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda file: file.write_text("0 1"), "checksum"), (lambda file: file.unlink(), "HTTP 404")],
)
def test_a_bad_download_leaves_no_file(served, fault, message):
    fault(served / "train.txt")
    with pytest.raises(InputError, match=message):
        load_dataset("gowalla")
    assert not list((catalogue.data_folder() / "gowalla").iterdir())


def test_an_unreachable_host_says_where_to_put_the_file():
    with pytest.raises(InputError, match=r"cannot download .* save it as .*gowalla/train.txt"):
        load_dataset("gowalla")


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("ALL_PROXY", "socks://127.0.0.1:1", "check the proxy variables"),
        ("SSL_CERT_FILE", "nowhere.pem", "check SSL_CERT_FILE"),
    ],
)
def test_a_wrong_network_setting_is_named(served, monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    monkeypatch.delenv(variable.lower(), raising=False)
    with pytest.raises(InputError, match=f"{cause}.* save it as"):
        load_dataset("gowalla")


def test_a_busy_server_is_asked_again(served, monkeypatch):
    statuses, serve = [429, 503], Quiet.do_GET
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr(
        Quiet, "do_GET", lambda self: self.send_error(statuses.pop()) if statuses else serve(self)
    )
    assert len(load_dataset("gowalla").positives) == 4


def test_only_the_real_files_may_bear_a_catalogue_name(served):
    load_dataset("gowalla")
    folder = catalogue.data_folder() / "gowalla"
    assert load_dataset(str(folder)).name == "gowalla"
    (folder / "test.txt").write_text("1 1\n")
    assert load_dataset(str(folder)).name == "gowalla-own"
    with pytest.raises(InputError, match="does not match the checksum"):
        load_dataset("gowalla")

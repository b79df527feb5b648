"""The containers, encodings and layouts that logs come in. Each must give the same pairs."""

import bz2
import gzip
import io
import pickle
import re
import shlex
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from study.commands.data import describe_dataset
from study.datasets import load_dataset
from study.datasets.tables.read import read_users
from tests.support import as_set
from trainables.errors import InputError

ROWS = [(n % 6, (n % 6 * 3 + n // 6) % 8, 1 + n % 5, 1_600_000_000 + n * 90_000) for n in range(24)]
LOG = pd.DataFrame(ROWS, columns=["user", "item", "rating", "timestamp"])
DATED = LOG.assign(timestamp=pd.to_datetime(LOG.timestamp, unit="s"))
TEXT = LOG.assign(user=LOG.user.map("U{}x".format), item=LOG.item.map("café {}".format))
TRAIN, TEST = LOG[:18], LOG[18:]


def csv(log, **options):
    return log.to_csv(**{"index": False} | options)


def bare(log, sep=" "):
    return csv(log, header=False, sep=sep)


def lists(log, colon=" "):
    groups = log.groupby("user").item
    return "".join(f"{user}{colon}{' '.join(map(str, items))}\n" for user, items in groups)


def json_lines(log):
    return log.to_json(orient="records", lines=True, date_format="iso")


def written(write):
    write(file := io.BytesIO())
    return file.getvalue()


def zipped(files):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return written(write)


def workbook(**sheets):
    def write(file):
        with pd.ExcelWriter(file, engine="xlsxwriter") as book:
            for name, log in sheets.items():
                log.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
                book.sheets[name].write(0, 0, "Orders, 2020")

    return written(write)


def npz(log):
    matrix = scipy.sparse.csr_array((log.rating, (log.user, log.item)), shape=(6, 8))
    return written(lambda file: scipy.sparse.save_npz(file, matrix))


def pairs_of(log):
    return set(zip(log.user.astype(str), log.item.astype(str), strict=True))


def named(dataset, pairs):
    return {(dataset.user_ids[user], dataset.item_ids[item]) for user, item in as_set(pairs)}


@pytest.fixture
def write(tmp_path):
    """Writes files, and returns the only one, or else their folder."""

    def write_files(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name if len(files) == 1 else tmp_path)

    return write_files


def renamed(log, names):
    return log.set_axis(names.split(), axis=1)


HALVES = {"part-00000-a.csv": csv(LOG[:9]), "part-00001-a.csv": csv(LOG[9:])}
TIMED_LOGS = {
    "JSON lines": {"a.json": json_lines(renamed(DATED, "user_id business_id stars date"))},
    "Amazon 2014": {
        "a.json.gz": gzip.compress(
            json_lines(renamed(LOG, "reviewerID asin overall unixReviewTime")).encode()
        )
    },
    "Amazon 2023": {
        "a.jsonl": json_lines(renamed(LOG, "user_id parent_asin rating timestamp").assign(asin=0))
    },
    "Online Retail": {"a.csv": csv(renamed(DATED, "CustomerID StockCode Quantity InvoiceDate"))},
    "bzip2": {"a.csv.bz2": bz2.compress(csv(LOG).encode())},
    "zipped file": {"a.zip": zipped({"log.csv": csv(LOG)})},
    "zipped folder": {
        "a.ZIP": zipped(
            {
                "ml/ratings.dat": bare(LOG).replace(" ", "::"),
                "ml/movies.dat": "",
                "__MACOSX/ml/._a": "",
            }
        )
    },
    "zipped with tar": {"a.zip": zipped({"./log.csv": csv(LOG)})},
    "zipped Parquet": {"a.zip": zipped({"log.parquet": written(DATED.to_parquet)})},
    "zipped part-files": {"a.zip": zipped(HALVES)},
    "workbook": {"a.xlsx": workbook(notes=pd.DataFrame({"by": ["me"]}), orders=DATED)},
    "Spark's CSV": {**HALVES, "part-00002-a.csv": "", "_SUCCESS": "", ".part-00000-a.csv.crc": "x"},
    "Spark's Parquet": {
        f"part-{n}.snappy.parquet": written(DATED[n::2].to_parquet) for n in (0, 1)
    },
    "partitions": {
        f"date={day:%Y-%m-%d}/x.parquet": written(rows[["user", "item"]].to_parquet)
        for day, rows in DATED.groupby("timestamp")
    },
    "a TOML that names a folder": {
        "dataset.toml": 'log = "out"',
        **{f"out/{n}": c for n, c in HALVES.items()},
    },
    "a TOML with a star": {
        "dataset.toml": 'log = "m*.csv"',
        "may.csv": csv(LOG[:9]),
        "march.csv": csv(LOG[9:]),
    },
    "a header beats a name": {"ratings.dat": csv(LOG[["item", "user", "rating", "timestamp"]])},
    "beside a training script": {"log.csv": csv(LOG), "train/run.py": "", "train.json": "{}"},
    "aligned": {"a.inter": LOG.to_string(index=False)},
    "lines quoted whole": {
        "a.csv": csv(pd.DataFrame(csv(LOG, sep=";", quoting=1).split()), header=False)
    },
}


@pytest.mark.parametrize("files", TIMED_LOGS.values(), ids=TIMED_LOGS)
def test_each_container_gives_the_same_timed_log(write, files):
    dataset = load_dataset(write(files))
    assert dataset.split == "time" and named(dataset, dataset.everything) == pairs_of(LOG)
    assert named(dataset, dataset.test) == pairs_of(LOG[19:])


def parts(name, convert):
    return {name.format("train"): convert(TRAIN), name.format("test"): convert(TEST)}


GIVEN_PARTS = {
    "user:items": parts("{}.txt", lambda log: lists(log, ":")),
    "lists in UTF-16": parts("{}.txt", lambda log: lists(log).encode("utf-16")),
    "user item 1": parts("{}.txt", lambda log: bare(log.assign(rating=1).iloc[:, :3])),
    "half stars": parts("{}.txt", lambda log: bare(log.assign(rating=3.5).iloc[:, :3], "\t")),
    "NCF": parts("toy.{}.rating", lambda log: bare(log, "\t")),
    "IR-Benchmark": parts(
        "{}.tsv", lambda log: csv(renamed(log.iloc[:, :2], "user_procid item_procid"), sep="\t")
    ),
    "train_data": parts("{}_data.csv", csv),
    "npz": parts("{}.npz", npz),
    "shards": parts("data/{}-00000-of-00001.parquet", lambda log: written(log.to_parquet)),
    "a folder each": parts("{}/part-0.csv", csv),
    "zipped": {"a.zip": zipped(parts("toy/{}.txt", lists))},
    "float ids in one": {"train.csv": csv(TRAIN.astype(float)), "test.csv": csv(TEST)},
}


@pytest.mark.parametrize("files", GIVEN_PARTS.values(), ids=GIVEN_PARTS)
def test_each_layout_gives_the_same_parts(write, files):
    dataset = load_dataset(write(files))
    assert named(dataset, dataset.positives) == pairs_of(TRAIN)
    assert named(dataset, dataset.test) == pairs_of(TEST)
    assert all("ordered = true" in note for note in dataset.notes)  # some layouts have times


def test_every_file_of_a_folder_is_read_or_named(write):
    pairs = LOG[["user", "item"]]
    files = {
        "train.txt": bare(pairs[:12]),
        "valid.txt": bare(pairs[12:18]),
        "test.txt": bare(pairs[18:]),
    }
    knowledge = "".join(f"{item} {item % 2} {8 + item % 4}\n" for item in range(8))
    dataset = load_dataset(
        write(files | {"kg_final.txt": knowledge, "test_2.txt": "", "README": ""})
    )
    assert named(dataset, dataset.validation) == pairs_of(LOG[12:18])
    assert list(dataset.statistics().values()) == [6, 8, 24, 12, 2, 8]
    assert dataset.notes == ["not used: test_2.txt"]


@pytest.mark.parametrize("is_sorted", [False, True])
def test_lists_in_one_file_are_histories_unless_sorted_by_id(write, is_sorted):
    log = LOG[:23].sort_values("item") if is_sorted else LOG[:23]
    dataset = load_dataset(write({"Beauty.txt": lists(log)}))
    assert named(dataset, dataset.everything) == pairs_of(log)
    assert dataset.split == ("user" if is_sorted else "latest")
    assert is_sorted or named(dataset, dataset.test) == pairs_of(LOG[17:23])


@pytest.mark.parametrize(
    ("codec", "shown"),
    [("utf-8", "UTF-8"), ("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16"), ("cp1252", "Windows-1252")],
)
@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_the_encoding_is_found_and_named(write, capsys, codec, shown, plain_rows):
    text = "user,item\n" + "U0x,tea\n" * plain_rows + bare(TEXT[["user", "item"]], ",")
    file = write({"a.csv": text.encode(codec)})
    assert set(load_dataset(file).item_ids) - {"tea"} == set(TEXT.item)
    describe_dataset(file)
    assert f"encoding {shown} " in " ".join(capsys.readouterr().out.split())


UNCLEAR = {
    "no header": (bare(TEXT, ","), "first row is 'U0x, café 0, 1, 1600000000'", 0),
    "the item first": (bare(TEXT[["item", "user", "timestamp"]], ","), "no header", 1),
    "check-ins": (
        bare(
            TEXT.assign(rating=1.25, timestamp=DATED.timestamp)[
                ["user", "timestamp", "rating", "item"]
            ],
            "\t",
        ),
        "no header",
        0,
    ),
    "stray quotes": (bare(TEXT, "\t").replace("0\n", '0\t"Open\n'), "no header", 0),
    "an event type": (bare(TEXT.assign(rating="click"), ","), "no header", 0),
    "unknown names": (csv(renamed(TEXT, "usr code qty when")), "no user column", 0),
    "pandas's names": (csv(renamed(TEXT, "0 1 2 3")), "no user column", 0),
    "dates by another name": (
        csv(
            renamed(
                TEXT.assign(timestamp=DATED.timestamp.dt.strftime("%d.%m.%Y")),
                "user item n bestelldatum",
            )
        ),
        "'bestelldatum' may be the time",
        0,
    ),
    "Amazon's dates": (
        csv(
            renamed(
                TEXT.assign(timestamp=DATED.timestamp.dt.strftime("%m %-d, %Y")), "user item n day"
            )
        ),
        "'day' may be",
        0,
    ),
    "seconds by another name": (csv(renamed(TEXT, "user item n dt")), "'dt' may be the time", 0),
    "two items": (csv(renamed(TEXT, "user movie book time")), "could be 'movie' or 'book'", 0),
}


@pytest.mark.parametrize(("text", "cause", "choice"), UNCLEAR.values(), ids=UNCLEAR)
def test_an_unclear_table_gets_one_message_whose_option_works(write, text, cause, choice):
    file = write({"a.csv": text})
    with pytest.raises(InputError, match=cause) as refusal:
        load_dataset(file)
    (option,) = shlex.split(re.findall("--columns (.*)", str(refusal.value))[choice])
    dataset = load_dataset(file, option)
    assert dataset.split == "time" and named(dataset, dataset.everything) == pairs_of(TEXT)


@pytest.mark.parametrize(
    "columns", ["user,item,-,-", " User, ITEM, rating, - ", "user=1,item=b,time=-"]
)
def test_columns_names_the_roles_and_passes_over_an_unknown_header(write, columns):
    dataset = load_dataset(write({"a.csv": csv(renamed(TEXT, "a b c d"))}), columns)
    assert dataset.split == "user" and named(dataset, dataset.everything) == pairs_of(TEXT)


def test_lists_of_text_ids_are_asked_for(write):
    file = write({"a.tsv": "user\titem\nann\t['a', 'b']\nbob\t['b']\n"})
    with pytest.raises(InputError, match="--columns user,items"):
        load_dataset(file, "user,item")
    dataset = load_dataset(file, "user,items")
    assert named(dataset, dataset.everything) == {("ann", "a"), ("ann", "b"), ("bob", "b")}


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        ({"a.csv": csv(LOG)}, "user,itemm", "did you mean item"),
        ({"a.csv": csv(LOG)}, "user,user", "names the user twice"),
        ({"a.csv": csv(LOG)}, "user,item=item", "not both"),
        ({"a.csv": csv(LOG.assign(rating=LOG.rating - 2))}, None, "min_rating = 1"),
        ({"a.csv": "user,item\n1.23457E+11,1\n"}, None, "a spreadsheet has rounded"),
        ({"a.inter": "user_id:token\titem_id:token_seq\n1\t2 3 4\n"}, None, "no item column"),
        (parts("{}.txt", lambda log: "ann a b\nbob b c\n"), None, "--columns user,items"),
        ({"a.pkl": pickle.dumps(ROWS)}, None, "is a pickle"),
        ({"a.bin": pickle.dumps(ROWS)}, None, "is neither text nor"),
        ({"a.npz": written(lambda file: np.savez(file, data=[{}]))}, None, "not a matrix"),
        ({"a.json": LOG.to_json(orient="records")}, None, "line 1: expected one JSON object"),
        ({"a.json": json_lines(LOG) + '{"user": 1,'}, None, "line 25: expected one JSON object"),
        ({"a.csv": "version https://git-lfs.github.com/spec/v1\n"}, None, "Git LFS pointer"),
        ({"a.zip": zipped(HALVES)[:-30]}, None, "cannot read .*a.zip"),
        ({"a.xlsx": zipped(HALVES)}, None, "cannot read .*a.xlsx"),
        ({"a.zip": zipped({"a.csv": "", "b.csv": ""})}, None, "could be a.csv or b.csv"),
        ({"part-0.csv": csv(LOG), "part-1.csv": csv(LOG.iloc[:, :3])}, None, "different columns"),
        ({**HALVES, "part-2.csv": csv(LOG[:1].assign(timestamp="x"))}, None, "part-2.csv, line 2"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(write, files, columns, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write(files), columns)


def test_sheets_are_joined_only_on_request(write):
    with pytest.raises(InputError, match="several sheets") as refusal:
        load_dataset(write({"a.xlsx": workbook(early=LOG[:9], late=LOG[9:])}))
    remedy = re.search("sheets = .*", str(refusal.value))[0]
    dataset = load_dataset(write({"a.toml": f'log = "a.xlsx"\n{remedy}'}))
    assert named(dataset, dataset.everything) == pairs_of(LOG)


@pytest.mark.parametrize(
    ("limit", "files"),
    [
        ("files.MOST_UNPACKED_BYTES", {"a.zip": zipped(HALVES)}),
        ("files.MOST_UNPACKED_BYTES", {"a.npz": npz(LOG)}),
        ("files.MOST_ROWS", {"a.npz": npz(LOG)}),
        ("workbook.MOST_UNPACKED_BYTES", {"a.xlsx": workbook(log=LOG)}),
    ],
)
def test_an_archive_past_the_limit_is_refused_before_unpacking(write, monkeypatch, limit, files):
    monkeypatch.setattr(f"study.datasets.tables.{limit}", 20)
    for reader in ("pyarrow.input_stream", "scipy.sparse.load_npz", "fastexcel.read_excel"):
        monkeypatch.setattr(reader, None)
    with pytest.raises(InputError, match="which is the limit"):
        load_dataset(write(files))


def test_a_numbered_graph_goes_only_with_numbered_rows(write):
    files = {"log.csv": csv(LOG), "kg.txt": "0 by me\n", "kg_final.txt": "1 0 8\n2 0 8\n"}
    dataset = load_dataset(write(files))
    assert len(dataset.graph.triples) == 1 and dataset.notes == ["not used: kg_final.txt"]


@pytest.mark.parametrize("ids", [["10", "2", "0"], ["10", "2", "02"], ["10", "2", "9" * 30]])
def test_ids_that_are_numbers_keep_their_text_and_their_natural_order(write, ids):
    dataset = load_dataset(write({"a.csv": "user,item\n" + "".join(f"1,{n}\n" for n in ids * 9)}))
    assert dataset.item_ids == sorted(ids, key=lambda text: (len(text), text))


def test_backslashes_may_escape_quotes(write):
    dataset = load_dataset(write({"a.csv": '"user";"item"\n"1";"\\"07\\""\n"2";"08"\n'}))
    assert dataset.item_ids == ["08", '"07"']


@pytest.mark.parametrize(
    ("usual", "other"), [("zo\u00e9", "zoe\u0301"), ("a b", "a\u00a0b"), ("500", "500.0")]
)
def test_two_spellings_that_mean_the_same_are_one_id(write, usual, other):
    dataset = load_dataset(write({"a.csv": f"user,item\n{usual},1\n{other},2\n"}))
    assert dataset.user_ids == [usual] and len(dataset.positives) == 2


def test_data_points_out_a_missing_value_as_an_id_and_the_other_item_column(write, capsys):
    log = LOG.assign(user=LOG.user.replace(0, "NA"), asin=0).rename(columns={"item": "parent_asin"})
    describe_dataset(write({"a.csv": csv(log)}))
    shown = capsys.readouterr().out
    assert "the user 'NA' is read as an id" in shown
    assert "the item is 'parent_asin'; for 'asin', add --columns user=user,item=asin" in shown


@pytest.mark.parametrize("column", ["item", "thing"])
def test_the_items_in_a_list_of_users_are_not_ignored(write, tmp_path, column):
    write({"users.csv": f"user,{column}\nnew,1\nnew,2\n"})
    with pytest.raises(InputError, match=f"has items in its column '{column}'"):
        read_users(tmp_path / "users.csv")


def test_a_list_of_users_takes_the_logs_spelling(write, tmp_path):
    write({"users.csv": "user,name\n500,Ann\n7,Bob\n"})
    assert read_users(tmp_path / "users.csv", ["500.0", "007"]) == ["500.0", "7"]


DAYS = DATED.timestamp.dt.strftime


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"time": LOG.rating * 60, "watched_on": DAYS("%F")}, "could be 'watched_on' or 'time'"),
        ({"date_paid": DAYS("%F")}, "'date_paid' may be the time"),
        *(
            ({"created": DAYS(spelling)}, "'created' may be the time")
            for spelling in ("%d%b%Y", "%Y年%m月%d日", "%d/%b/%Y:%T", "%H:%M %d/%m/%Y")
        ),
        *(({"date": DAYS(spelling)}, "its year last") for spelling in ("%d%m%Y", "%m.%Y")),
    ],
)
def test_a_column_of_dates_is_never_passed_over_or_sorted_as_numbers(tmp_path, columns, cause):
    LOG[["user", "item"]].assign(**columns).to_csv(tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match=cause):
        load_dataset(str(tmp_path / "log.csv"))


def test_the_weight_in_a_test_file_of_one_row_a_user_is_no_item(tmp_path):
    (tmp_path / "train.txt").write_text(lists(TRAIN))
    (tmp_path / "test.txt").write_text(bare(TEST[["user", "item"]].assign(weight=1)))
    dataset = load_dataset(str(tmp_path))
    assert sorted(named(dataset, dataset.test)) == sorted(
        zip(TEST.user.astype(str), TEST.item.astype(str), strict=True)
    )


def test_unread_times_of_given_parts_are_pointed_out(tmp_path):
    TRAIN.to_csv(tmp_path / "train.csv", index=False)
    TEST.to_csv(tmp_path / "test.csv", index=False)
    assert "ordered = true" in " ".join(load_dataset(str(tmp_path)).notes)
    assert load_dataset(str(tmp_path), ordered=True).default_validation == "latest"


def test_a_sheet_that_goes_on_without_a_header_is_not_dropped(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx", engine="xlsxwriter") as book:
        TRAIN.to_excel(book, sheet_name="first", index=False)
        TEST.to_excel(book, sheet_name="more", index=False, header=False)
    with pytest.raises(InputError, match="several sheets"):
        load_dataset(str(tmp_path / "log.xlsx"))

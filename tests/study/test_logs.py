"""Users' own tables: reading, filtering and splitting."""

import gzip

import numpy as np
import pandas as pd
import pytest

from study import api
from study.datasets import load_dataset
from study.datasets.splits import split_for_ranking
from study.datasets.tables.read import read_table, read_users
from study.datasets.tables.roles import Wanted
from study.datasets.tables.values import numbers, times
from tests.support import as_set
from trainables.errors import InputError

CLEAN = "user,item,rating\n007,NA,4.5\n7,null,3.0\n7,1e3,5.0\n"
PAIRS = {("007", "NA"), ("7", "1e3")}
AWKWARD_IDS = [
    "007",
    "7",
    "NA",
    "null",
    "1e3",
    "-1",
    "a,b",
    'a"b',
    "a;b",
    "é ü",
    "=1+1",
    "a\nb",
    "#1",
]


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, toml="", name="log.csv", **others):
        for file, content in {name: text, **others}.items():
            (tmp_path / file).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        (tmp_path / "mine.toml").write_text(f'log = "{name}"\n{toml}')
        return load_dataset(str(tmp_path / ("mine.toml" if toml else name)))

    return write_and_load


def named(dataset, pairs=None):
    pairs = dataset.everything if pairs is None else pairs
    return {(dataset.user_ids[user], dataset.item_ids[item]) for user, item in as_set(pairs)}


def random_log(seed, rows=600):
    rng = np.random.default_rng(seed)
    users, items = (np.array([*AWKWARD_IDS, *map(str, range(20, n))]) for n in (50, 70))
    columns = {"user": rng.choice(users, rows), "item": rng.choice(items, rows)}
    log = pd.DataFrame(columns | {"time": rng.integers(100, size=rows)})
    return pd.concat(
        [log, pd.DataFrame({"user": ["new", "7"], "item": ["7", "new"], "time": [78, 99]})]
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").rstrip(),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        '"user", "item", "rating"\n"007", "NA", "4.5"\n"7", "null", "3"\n"7", "1e3", "5"\n',
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n").replace("rating,", "rating"),
        CLEAN.replace("rating", "rating,"),
        CLEAN + "\ufeff" + CLEAN,
        "User item ratings, 2025\n\nExported by me,,\n" + CLEAN,
        '"User-ID","Movie_ID","Stars"\n"007","NA","4,5"\n"7","null","3"\n"7","1e3","5"\n',
        ',artist,artistID,note,userID,rating\n0,x,NA,"a\nb",007,4.5\n1,y,null,,7,3\n2,z,1e3,,7,5\n',
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", "::"),
        CLEAN.replace(",", "   ").replace("\n7", "\n  7"),
        CLEAN + ",x,5\n8,x,NA\n",
    ],
)
def test_a_log_as_people_save_it(load, text):
    dataset = load(text, "min_rating = 4.5")
    assert named(dataset) == PAIRS and dataset.dropped["rows below min_rating"] >= 1


@pytest.mark.parametrize(
    ("text", "toml", "message"),
    [
        ("", "", "is empty"),
        ("user,item\n", "", "has no rows"),
        ("1,2\n3,4\n", "", r"line 1: there is no header .* first row is '1, 2'"),
        ("user,thing\n3,4\n", "", "no item column among 'user, thing'"),
        ("user,movie,book\n1,2,3\n", "", "the item could be 'movie' or 'book'"),
        ("user,item\n1;2\n", "", r"log.csv, line 2: expected 2 values separated by ','"),
        (CLEAN + "\n1,2,4,5\n", "", "line 6: expected 3 values"),
        ("user,item,rating\n1,2,4,\n1,3,4,5\n", "", "line 3: it has more values"),
        (
            'user,item,note\n1,2,"oops\n3,4,x\n5,6,y\n',
            "",
            "line 2: a quote is never closed",
        ),
        ('user,item,note\n1,a,"good\n2,b,x\n3,c,"fine"\n4,d,y\n', "", "line 2: a quote is never"),
        ("user,item,rated_at\n1,2,3\n", "", "'rated_at' may be the time"),
        ("user,item,date\n1,2,24-01-15\n1,3,23-12-20\n", "", "day or the month first"),
        (b"user,item,rating,note\n1,2,3,\xe9\n1,3,x,\n", "min_rating = 1", "line 3: the rating"),
        (CLEAN + "1,2,good\n", "min_rating = 1", "line 5: the rating 'good' is not a number"),
        ("user;item;rating\n1;2;1.234\n", "min_rating = 2", "line 2: .* decimal or a thousands"),
        ("user,item,date\n1,2,01/02/2024\n", "", "line 2: .* day or the month first"),
        ("user,item,date\n1,2,13/02/2024\n1,3,02/13/2024\n", "", "not a date like the others"),
        ("user,item,time\n1,2,10:30\n", "", "line 2: the time '10:30' is not a date"),
        ("user,item,rating\n1,2,1\n1,3,0\n", "", "likes and dislikes"),
        ("user,item,label\n1,2,1\n1,3,4\n", "", "line 3: the label 4 is not 0 or 1"),
        (f"{CLEAN}é,1,1\n".encode() + "ü,1,1\n".encode("cp1252"), "", "not all in one of UTF-8"),
        (CLEAN, 'split = "time"', "no time column"),
        (CLEAN, 'columns.time = "when"', "no time column 'when'"),
        (CLEAN, "columns = { user = 1, item = 9 }", "no item column 9"),
        (CLEAN, "columns = { user = 1, item = 1 }", "both the user and the item"),
        (CLEAN, "min_rating = 9", "no interactions left, after dropping 3 rows below min_rating"),
        (CLEAN, "kcore = 3", "kcore: unknown key"),
        (CLEAN, 'test = "nowhere.csv"', "nowhere.csv: there is no such file"),
    ],
)
def test_an_unclear_or_broken_log_is_refused_with_its_place(load, text, toml, message):
    with pytest.raises(InputError, match=message):
        load(text, toml)


def column_of(role, values):
    return read_table(pd.DataFrame({role: values}), Wanted([role]))


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%dT%H:%M:%SZ",
            "%Y-%m-%d %H:%M:%S.%f+00:00",
            "%Y/%m/%d %H:%M",
        ),
        *("%d/%m/%Y %H:%M", "%-m/%-d/%y %-I:%M %p", "%d.%m.%Y, %H:%M", "%d-%b-%Y %H:%M:%S UTC"),
        *("%B %-d, %Y at %I:%M%p", "%a %b %d %H:%M:%S +0000 %Y", "%Y%m%dT%H%M%SZ"),
    ],
)
def test_each_spelling_of_a_date_is_the_same_moment(pattern):
    moments = pd.to_datetime(["2024-02-01 00:05", "2023-12-25 15:30", None])
    expected = [1706745900, 1703518200, np.nan]
    for values in (moments, moments.strftime(pattern)):
        np.testing.assert_array_equal(times(column_of("time", values)), expected)


def test_zones_dots_and_day_first_settle_a_date():
    assert (
        times(column_of("time", ["1970-01-02 01:00+01:00", "1970-01-02"])).tolist() == [86400] * 2
    )
    assert times(column_of("time", ["Jan 2 1970 02:00 GMT+0200"])).tolist() == [86400]
    assert times(column_of("time", ["02.01.1970"])).tolist() == [86400]
    assert times(column_of("time", ["01/02/1970"]), day_first=False).tolist() == [86400]


@pytest.mark.parametrize(
    "values",
    [
        ["1,234.5", "2"],
        ["1.234,5", "2"],
        ["1234,5", "2,000"],
        ["1 234,5", "+2"],
        ["1.2345e3", "2.0"],
    ],
)
def test_each_spelling_of_a_number(values):
    assert numbers(column_of("rating", values), "rating").tolist() == [1234.5, 2]


@pytest.mark.parametrize("seed", range(3))
def test_ids_survive_and_the_key_follows_neither_row_order_nor_format(tmp_path, seed):
    log = random_log(seed)
    first = api.load(log)
    assert named(first) == set(zip(log.user, log.item, strict=True))
    for name, separator in [("a.csv", ","), ("a.csv.gz", ";"), ("a.tsv", "\t"), ("a.parquet", "")]:
        shuffled = log.sample(frac=1, random_state=len(name))
        if separator:
            shuffled.assign(time=pd.to_datetime(shuffled.time, unit="D")).to_csv(
                tmp_path / name, sep=separator
            )
        else:
            shuffled.astype({"user": "category"}).to_parquet(tmp_path / name)
        other = load_dataset(str(tmp_path / name))
        assert (other.name, other.key, other.item_ids) == ("a", first.key, first.item_ids)


def test_whole_numbers_are_ids_even_where_a_gap_made_them_floats():
    dataset = api.load(pd.DataFrame({"user": [1e10, None, 2], "item": [1, 2, "x"]}))
    assert named(dataset) == {("10000000000", "1"), ("2", "x")}
    for wrong in (1.5, 2.0**60, pd.Timedelta(1)):
        with pytest.raises(InputError, match="the user column 'user' holds"):
            api.load(pd.DataFrame({"user": [wrong], "item": [1]}))


@pytest.mark.parametrize("kind", ["time", "last"])
@pytest.mark.parametrize("seed", range(3))
def test_timed_parts_are_disjoint_complete_and_never_train_on_the_future(seed, kind):
    log = random_log(seed)
    dataset = api.load(log, split=kind)
    split, first = split_for_ranking(dataset, 0), log.groupby(["user", "item"]).time.min()
    parts = [
        named(dataset, p)
        for p in (split.selection.train.interactions, dataset.validation, dataset.test)
    ]
    assert sum(map(len, parts)) == len(first) and set().union(*parts) == set(first.index)
    assert named(dataset, split.all_training.interactions) == parts[0] | parts[1]
    for place, scored in [(1, split.selection.validation), (2, split.test)]:
        before = set().union(*parts[:place])
        users, items = map(set, zip(*before, strict=True))
        assert (scored.n_users, scored.n_items) == (len(users), len(items))
        assert named(dataset, scored) == {
            (u, i) for u, i in parts[place] if u in users and i in items
        }
        earlier, later = first[list(before)], first[list(parts[place])]
        if kind == "time":
            assert earlier.max() < later.min()
        else:
            assert (
                earlier.groupby("user").max()[later.index.get_level_values("user")].to_numpy()
                <= later
            ).all()
            assert later.index.get_level_values("user").is_unique
    assert kind == "last" or len(parts[2]) / len(first) == pytest.approx(0.2, abs=0.02)


def test_what_is_chosen_on_does_not_depend_on_the_test_periods_ids():
    log = random_log(0).drop_duplicates(["user", "item"])
    noise = log.assign(item=log.item.where(log.time < 90, "0" + log.item))
    first, second = (split_for_ranking(api.load(each), 0) for each in (log, noise))
    assert first.selection.fingerprint == second.selection.fingerprint


def test_a_log_with_one_moment_cannot_be_split_by_time(load):
    with pytest.raises(InputError, match='split = "user"'):
        split_for_ranking(load("user,item,time\n1,2,5\n1,3,5\n2,3,5\n"), 0)


def test_the_core_is_filtered_until_nothing_more_goes(load):
    dataset = load("user,item\na,x\na,y\nb,x\nb,y\nc,y\nc,z\nd,z\n", "core = 2")
    assert named(dataset) == {(u, i) for u in "ab" for i in "xy"}
    assert dataset.dropped == {"pairs outside the 2-core of the whole log": 3}


def test_label_0_rows_are_never_positives(load):
    dataset = load("user,item,label\na,x,1\na,y,0\nb,y,1\nb,y,0\n")
    assert named(dataset) == {("a", "x"), ("b", "y")} and named(dataset, dataset.negatives) == {
        ("a", "y")
    }


def test_given_files_are_the_parts_and_a_training_pair_leaves_the_others(tmp_path):
    for name, rows in {
        "train": "a,x\nb,y\n",
        "valid": "a,y\na,x\n",
        "test": "b,x\na,y\nc,x\n",
    }.items():
        (tmp_path / f"{name}.csv").write_text("user,item\n" + rows)
    dataset = load_dataset(str(tmp_path))
    split = split_for_ranking(dataset, 0)
    assert named(dataset, split.selection.validation) == {("a", "y")}
    assert named(dataset, split.test) == {("b", "x"), ("c", "x")}


@pytest.mark.parametrize(
    "files",
    [
        {"ratings.dat": "1::10::5::100\n2::20::3::200\n", "movies.dat": "10::Up::Comedy\n"},
        {
            "u.data": "1\t10\t5\t100\n2\t20\t3\t200\n",
            "u1.test": "1\t10\t5\t100\n",
            "u.item": "10|Up",
        },
        {
            "ratings.csv.gz": gzip.compress(
                b"userId,movieId,rating,timestamp\n1,10,5,100\n2,20,3,200\n"
            ),
            "tags.csv": "",
            "links.csv": "",
        },
        {
            "m.inter": "user_id:token\titem_id:token\ttimestamp:float\n1\t10\t100\n2\t20\t200\n",
            "m.item": "",
        },
    ],
)
def test_movielens_and_recbole_folders(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = load_dataset(str(tmp_path))
    assert (named(dataset), dataset.split) == ({("1", "10"), ("2", "20")}, "time")


@pytest.mark.parametrize(
    "headers",
    [
        ("", ""),
        ("head_id:token\trelation_id:token\ttail_id:token\n", "item_id:token\tentity_id:token\n"),
    ],
)
def test_items_take_their_entities_places_in_a_graph_of_names(load, headers):
    files = {
        "m.kg": headers[0] + "e1\tmade by\ta\ne2\tlike\te1\n",
        "m.link": headers[1] + "a\te1\nb\te1\ngone\te2\n",
    }
    graph = load("user\titem\n1\ta\n1\tb\n1\tc\n", name="m.inter", **files).graph
    # Items a, b and c are 0 to 2. The entity `a`, which is no item, is 3, and e2 is 4.
    assert graph.triples.tolist() == [[0, 1, 3], [1, 1, 3], [4, 0, 0], [4, 0, 1]]
    assert (graph.n_entities, graph.n_relations) == (5, 2)
    with pytest.raises(InputError, match="no item of the log is an entity"):
        load("user\titem\n1\tz\n", name="m.inter")


@pytest.mark.parametrize("name", ["big.csv", "big.csv.gz", "big.parquet"])
def test_a_table_past_the_limit_is_refused_unparsed(tmp_path, monkeypatch, name):
    monkeypatch.setattr("study.datasets.tables.files.MOST_ROWS", 100)
    monkeypatch.setattr("pyarrow.csv.read_csv", None)
    log = random_log(0)
    (log.to_parquet if name.endswith("parquet") else log.to_csv)(tmp_path / name)
    with pytest.raises(InputError, match="more than 100 rows"):
        load_dataset(str(tmp_path / name))


def test_data_shows_the_columns_what_was_dropped_and_the_split(cli, tmp_path):
    random_log(0).rename(columns={"item": "Song"}).assign(stars=3).to_csv(tmp_path / "log.csv")
    shown = " ".join(cli("data", tmp_path / "log.csv").out.split())
    for words in (
        "item column Song",
        "stars (not used)",
        "dropped: repeats of a pair",
        "one global time",
        "new users or items, not scored 1",
    ):
        assert words in shown


@pytest.mark.parametrize("items", [['"Heroes" live', "b"], ['"Weird', "b", '7"'], ['"open', "b"]])
def test_a_stray_quote_between_tabs_is_text(load, items):
    assert set(load("user\titem\n" + "".join(f"1\t{item}\n" for item in items)).item_ids) == set(
        items
    )


def test_long_and_many_lined_values_in_other_columns_do_no_harm(load):
    text = f'user,item,note\n1,2,"is big "\n3,4,{"x" * 200_000}\n5,6,"a,b,c\nd,e,f"\n'
    assert load(text).user_ids == ["1", "3", "5"]


@pytest.mark.parametrize("start", ["", "u,i,r\n", "My title\n", "Ratings,2024,\n"])
def test_numbered_columns_pass_over_a_header_or_a_title(load, start):
    dataset = load(start + "1,2,5\n3,4,5\n", "columns = { user = 1, item = 2 }")
    assert named(dataset) == {("1", "2"), ("3", "4")}


@pytest.mark.parametrize(
    "text",
    ["a,by,e\n", "Title\na,by,e,\n", "source,relation,target\na,by,e\n", "head,tail,rel\na,e,by\n"],
)
def test_a_graphs_columns_go_by_their_names_or_else_their_order(load, tmp_path, text):
    load("user,item\n1,a\n", **{"kg.csv": text})
    assert api.load(tmp_path, split="user").graph.triples.tolist() == [[0, 0, 1]]


@pytest.mark.parametrize(
    "users", [["ann", "visitor", "carl"], ["user 1", "user 2"], ["auth0|1", "2", "3"]]
)
@pytest.mark.parametrize("header", ["", "User ID\n"])
def test_a_list_of_users_loses_nobody(tmp_path, header, users):
    (tmp_path / "users.txt").write_text(header + "\n".join(users))
    assert read_users(tmp_path / "users.txt") == users


def test_only_a_train_file_makes_its_neighbour_a_test_file(load, tmp_path):
    load(CLEAN, name="ratings.csv", **{"ab_test.csv": CLEAN})
    assert load_dataset(str(tmp_path)).split == "user"
    (tmp_path / "ab_test.csv").rename(tmp_path / "test.txt")
    (tmp_path / "train.txt").write_text("user,item\n7,x\n")
    assert load_dataset(str(tmp_path)).split == "given"

"""A file of new users' rows is read by the log's rules, however it is laid out."""

import numpy as np
import pandas as pd
import pytest

from study import api
from study.recommend import outputs
from study.recommend.histories import read_histories
from tests.trainers import trainer_of
from trainables.errors import InputError

ROWS = [(user, 10 + (user + k) % 12, 5, 100 * k + user) for user in range(9) for k in range(6)]
NAMED = "buyer,thing,mark,when\n" + "".join(f"{u},{i},{r},{t}\n" for u, i, r, t in ROWS)
NUMBERED = "".join(f"{i}\t{u}\t{r}\t{t}\n" for u, i, r, t in ROWS)
LISTS = "".join(f"{u} {' '.join(str(10 + (u + k) % 12) for k in range(u + 2))}\n" for u in range(9))
LOGS = {
    "named": (NAMED, {"columns": "user=buyer,item=thing,rating=mark,time=when", "min_rating": 4}),
    "numbered": (NUMBERED, {"columns": "item,user,rating,time", "min_rating": 4}),
    "lists": (LISTS, {}),
}


@pytest.fixture
def read(tmp_path):
    def read(log, text, columns=None, name="new.txt", encoding="utf-8"):
        (tmp_path / "log.txt").write_text(LOGS[log][0])
        (tmp_path / name).write_text(text, encoding)
        dataset = api.load(tmp_path / "log.txt", **LOGS[log][1])
        return dataset, read_histories(tmp_path / name, dataset, columns)

    return read


def items_of(dataset, matrix, row=0):
    own = matrix[[row]]
    return [dataset.item_ids[item] for item in own.indices[own.data.argsort()]]


@pytest.mark.parametrize(
    ("log", "text", "options"),
    [
        ("named", "buyer,thing,mark,when\n70,11,5,9\n70,13,1,8\n70,12,4,7\n", {}),
        ("named", "thing;buyer\r\n12;70\r\n11;70\r\n12;70\r\n", {"encoding": "utf-8-sig"}),
        ("named", "user,item,rating\n70,12,5\n70,13,2\n70,11,5\n", {}),
        ("named", "User ID\tItem ID\n70\t12.0\n70\t\n70\t11.0\n", {"encoding": "utf-16"}),
        ("named", "12,70\n11,70\n", {"columns": "item,user"}),
        ("numbered", "11\t70\t5\t9\n13\t70\t1\t8\n12\t70\t4\t7\n", {}),
        ("numbered", "12\t70\n11\t70\n", {}),
        ("numbered", "user,item\n70,12\n70,11\n", {"name": "new.csv"}),
        ("lists", "70 12 11\n", {}),
        ("lists", "70 12 11\n71 10 14 15\n", {}),
        ("lists", "user,item\n70,12\n70,11\n", {}),
    ],
)
def test_each_layout_gives_the_liked_items_oldest_first(read, log, text, options):
    dataset, histories = read(log, text, **options)
    assert histories.users[0] == "70" and items_of(dataset, histories.liked) == ["12", "11"]
    assert ("13" in items_of(dataset, histories.named)) == ("13" in text)


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("", None, "is empty"),
        ("user,item\n", None, "has no rows"),
        ("user,item\n70,\n", None, "no row with both"),
        ("70,12\n70,11\n", None, "add --history-columns user,item"),
        ("user,item,rating\n70,12,good\n", None, "good"),
        ("user,item\n70,12\n", "rating=mark", "no rating column 'mark'"),
    ],
)
def test_an_unclear_file_is_refused_with_the_cause(read, text, columns, cause):
    with pytest.raises(InputError, match=cause):
        read("named", text, columns, "new.csv")


def test_lists_leave_out_all_that_a_user_has_and_say_where_they_come_from(read):
    text = "user,item,rating\nb,12,5\nb,13,1\na,gone,5\n3,10,5\nc,15,1\n"
    dataset, histories = read("named", text)
    model = outputs.recommender(trainer_of("EASE", None, {}, dataset.everything), dataset)
    lists = outputs.lists_for(model, dataset, histories, 100).to_pandas().astype(str)
    left_out = {
        user: set(dataset.item_ids) - set(rows.item) for user, rows in lists.groupby("user")
    }
    in_log = set(map(str, np.arange(13, 19)))
    assert left_out == {"b": {"12", "13"}, "a": set(), "3": {"10", *in_log}, "c": {"15"}}
    sources = lists.drop_duplicates("user")[["user", "source"]].values.tolist()
    assert sources == [["b", "model"], ["a", "popular"], ["3", "model"], ["c", "popular"]]
    assert "1 of 5 rows name an item that the model does not know" in " ".join(histories.notes)
    frame = pd.DataFrame({"user": [70, 70], "item": [12, 11]})
    assert items_of(dataset, read_histories(frame, dataset).liked) == ["12", "11"]


def test_times_are_not_read_for_a_model_that_has_no_use_for_them(read, tmp_path):
    dataset, _ = read("named", "user,item\n70,12\n")
    file = tmp_path / "dated.csv"
    file.write_text("buyer,thing,when\n70,12,03/04/2020\n70,11,\n")
    with pytest.raises(InputError, match="day_first"):
        read_histories(file, dataset)
    assert read_histories(file, dataset, with_order=False).liked.nnz == 2

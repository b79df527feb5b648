"""Texts whose lines are `user item item ...` or `user:item item ...`."""

import re
from statistics import mode

import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.tables.columns import Columns
from study.datasets.tables.files import Size
from study.datasets.tables.roles import Wanted
from study.datasets.tables.text import Text
from trainables.errors import InputError

_LIST = r"^\s*\d+([\s\d]*|\s*:[\s\d,]*)$"
_PUNCTUATION = str.maketrans(dict.fromkeys(",;[]\"'", " "))


def holds_lists(text: Text, wanted: Wanted) -> bool:
    """Tell lists from a table, whose lines are all as wide and whose users come again."""
    if wanted.lists in ("never", "always"):
        return wanted.lists == "always"
    start = _first_list(text, wanted)
    lines = [line for line in text.head[start:] if line.strip()]
    strays = sum(not re.match(_LIST, line) for line in lines)
    has_header = any(wanted.is_header(re.split(r"[\s,;|]", line)) for line in text.head[:start])
    if has_header or 2 * strays > len(lines) or not lines:
        return False
    if ":" in lines[0] and re.match(_LIST, lines[0]):
        return True
    rows = [line.split() for line in lines]
    widths = list(map(len, rows))
    is_even = widths.count(mode(widths)) >= 0.9 * len(rows)
    users_repeat = len({row[0] for row in rows}) < len(rows)
    if wanted.lists == "if ragged":
        return not (is_even or users_repeat or strays)
    ends_in_a_weight = len(rows) > 2 and len({row[-1] for row in rows}) == 1
    return not (is_even and mode(widths) > 2 and (users_repeat or strays or ends_in_a_weight))


def _first_list(text: Text, wanted: Wanted) -> int:
    """Count the lines of a title or header above the lists."""
    are_numbers = [bool(re.match(r"\s*\d", line)) for line in text.head]
    if wanted.lists != "always" or 2 * sum(are_numbers) > len(are_numbers):
        return are_numbers.index(True) if any(are_numbers) else 0
    first_word = text.head[0].translate(_PUNCTUATION).split()[:1]
    return int(Wanted(["user"]).is_header(first_word))


def read_lists(text: Text, wanted: Wanted) -> Columns:
    """Read lists as a user and an item column. Ids are digits, unless lists were asked for."""
    start = _first_list(text, wanted)
    with text.open() as file:
        content = file.read()
    Size(text.name).add(max(content.count(" ") + content.count("\t") - content.count("\n"), 0))
    if wanted.lists != "always":
        lines = _lines(content)[start:]
        wrong = pc.index(pc.match_substring_regex(lines, _LIST + r"|^\s*$"), False).as_py()
        if wrong >= 0:
            raise InputError(
                f"{text.name}, line {start + wrong + 1}: expected `user item item ...` as whole "
                f"numbers separated by spaces or tabs, found {lines[wrong].as_py()[:40]!r}"
            )
    lines = _lines(content.translate(_PUNCTUATION))[start:]
    lines = pc.replace_substring_regex(lines, r"^\s*([^\s:]+)\s*:([^\s:]*(\s|$))", r"\1 \2")
    fields = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines))
    items = pc.list_slice(fields, 1)
    users = pc.list_element(fields, 0).take(pc.list_parent_indices(items))
    if len(users) == 0:
        raise InputError(f"{text.name} has no interactions; expected lines of `user item item ...`")
    values = {"user": pa.chunked_array([users]), "item": pa.chunked_array([items.flatten()])}
    facts = {**text.format, "layout": "a user and their items on each line"}
    return Columns(text.name, values, None, lambda role, value: text.name, facts)


def _lines(content: str) -> pa.Array:
    return pc.split_pattern(pa.array([content], pa.large_string()), "\n").flatten()

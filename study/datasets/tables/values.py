"""Numbers and times as people write them. A gap is NaN; a value with two readings is an error."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NoReturn

import dateutil.parser
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.tables.columns import Columns
from study.datasets.tables.placement import GAPS
from trainables.errors import InputError

_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_CLOCK = (
    r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?i:[ap]m)?\s*(?:Z|UTC|GMT)?(?:[+-]\d\d(?::?\d\d)?)?"
)
_YEAR_LAST = re.compile(r"([0-3]?\d[0-3]\d|[01]?\d[.,])(19|20)\d\d")
_COMPACT = r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)"
_AMAZON_DATE = r"^(\d\d?) (\d\d?), (\d{4})$"
_DAY_FIRST = "%d/%m"
_MONTH_FIRST = "%m/%d"
_YEAR_FIRST = "%y/%m/%d"
_ORDERS = {
    None: [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST],
    True: [_DAY_FIRST],
    False: [_MONTH_FIRST, _YEAR_FIRST],
}
"""The orders that a date may have, by the value of `day_first`."""
_MOMENTS = (pa.timestamp("us"), pa.timestamp("us", "UTC"))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    if not _is_text(column):
        return None
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(GAPS, text.type)), None, text)


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _by_distinct(text: pa.ChunkedArray, convert: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    distinct = text.unique().drop_null()
    values = np.append(
        convert(pd.Series(distinct.to_pylist(), dtype="str")).to_numpy(float), np.nan
    )
    return values[pc.index_in(text, distinct).fill_null(-1).to_numpy()]


def _refuse(
    table: Columns, role: str, text: pa.ChunkedArray, rows: np.ndarray, why: str
) -> NoReturn:
    value = text[int(rows.argmax())].as_py()
    raise InputError(f"{table.place_of(role, value)}: the {role} {value[:40]!r} {why}")


def _one_reading(
    table: Columns,
    role: str,
    text: pa.ChunkedArray,
    readings: list[np.ndarray],
    unread: str,
    unclear: str,
) -> np.ndarray:
    """The reading that fits every value, if all that do agree."""
    present = text.is_valid().to_numpy()
    misses = [present & ~np.isfinite(reading) for reading in readings]
    whole = [reading for reading, missed in zip(readings, misses, strict=True) if not missed.any()]
    if not whole:
        _refuse(table, role, text, min(misses, key=np.sum), unread)
    if (differ := present & (np.ptp(whole, axis=0) != 0)).any():
        _refuse(table, role, text, differ, unclear)
    return whole[0]


def _written_with(decimal: str, values: pd.Series) -> pd.Series:
    group = "[,' \u00a0\u202f]" if decimal == "." else "[.' \u00a0\u202f]"
    values = values.str.lower().replace(_TRUTHS).str.replace("\u2212", "-")
    grouped = values.str.fullmatch(rf"[+-]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?")
    values = values.where(~grouped, values.str.replace(group, "", regex=True))
    values = values.where(~values.str.contains(group)).str.replace(decimal, ".")
    return pd.to_numeric(values, errors="coerce")


def numbers(table: Columns, role: str, decimal: str | None = None) -> np.ndarray:
    """Read a column as floats. `decimal` is the decimal mark, if the user has named it."""
    if (text := _text(table.values[role])) is None:
        return _floats(table.values[role])
    # Only semicolons suggest a country where 1.234 is over a thousand.
    has_comma = (
        table.format.get("separator") == repr(";") or pc.any(pc.match_substring(text, ",")).as_py()
    )
    marks = decimal or (".," if has_comma else ".")
    if marks == "." or not pc.any(pc.match_substring_regex(text, "[.,]")).as_py():
        with suppress(pa.ArrowInvalid):
            return _floats(text)
    readings = [_by_distinct(text, partial(_written_with, mark)) for mark in marks]
    unclear = 'may have a decimal or a thousands mark; give decimal = "." or "," in a dataset TOML'
    return _one_reading(table, role, text, readings, "is not a number like the others", unclear)


def _seconds(moments: pd.Series) -> pd.Series:
    return (moments - _EPOCH).dt.total_seconds()


def _days(day_first: bool | None, order: str, days: pd.Series) -> pd.Series:
    """Dots mean that the day comes first, unless the user says otherwise."""
    numeric = days.str.fullmatch(r"\d+[-/.] ?\d+([-/.] ?\d+)?")
    plain = days.where(numeric).str.replace(r"[-/.] ?", "/", regex=True)
    dotted = day_first is None and days[numeric].str.contains(".", regex=False).all()
    if order == _YEAR_FIRST:  # only hyphens are written so with a short year
        plain, patterns = plain.where(days.str.contains("-")), [order]
    else:
        patterns = [f"{_DAY_FIRST if dotted else order}/{year}" for year in ("%Y", "%y")]
    has_year = days.str.count(r"\d+") >= 2
    spelled = pd.to_datetime(
        days.where(~numeric & has_year & days.str.contains(r"[^\W\d]{3}")),
        format="mixed",
        errors="coerce",
        utc=True,
    )
    seconds = _seconds(spelled)
    for pattern in (*patterns, "%Y/%m/%d", "%Y/%m"):
        seconds = seconds.fillna(
            _seconds(pd.to_datetime(plain, format=pattern, errors="coerce", utc=True))
        )
    return seconds


def _clock_seconds(clock: str) -> float:
    clock = re.sub("(GMT|UTC)(?=[+-])", "", clock)  # dateutil would take the offset's opposite
    try:
        moment = dateutil.parser.parse(clock, default=_EPOCH) if clock else _EPOCH
    except (ValueError, OverflowError):
        return np.nan
    return (moment - _EPOCH).total_seconds()


def _moments_as_seconds(moments: pa.ChunkedArray) -> np.ndarray:
    return moments.cast(pa.int64()).to_numpy() / 1e6


def _as_plain_times(column: pa.ChunkedArray) -> np.ndarray | None:
    """Read a column of texts that are all whole numbers, or all ISO dates, in one cast."""
    for kind in (pa.int64(), *_MOMENTS) if _is_text(column) else ():
        with suppress(pa.ArrowInvalid):
            column[:100].cast(kind)  # a cast is slow to fail
            values = column.cast(kind)
            return _moments_as_seconds(values) if kind in _MOMENTS else _floats(values)
    return None


def _refuse_numbers_that_end_in_a_year(table: Columns) -> None:
    """Dates such as 31012023 or 01.2023 read as numbers, and then sort by day or by month."""
    if table.placement is None:
        return
    sample, place = table.placement.sample, table.placement.places["time"]
    if sample.mostly(place, _YEAR_LAST, share=0.99):
        raise InputError(
            f"{table.source}: the time {sample.values(place)[0]} looks like a date with its year "
            "last; write the dates as 2023-01-31"
        )


def times(table: Columns, day_first: bool | None = None, decimal: str | None = None) -> np.ndarray:
    """Read dates as seconds since 1970, in UTC if they name no zone. Numbers stay as they are."""
    column = table.values["time"]
    _refuse_numbers_that_end_in_a_year(table)
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _moments_as_seconds(column.cast(pa.timestamp("us"), safe=False))
    if (plain := _as_plain_times(column)) is not None:
        return plain
    if (text := _text(column)) is None:
        return _floats(column)
    text = pc.replace_substring_regex(text, _COMPACT, r"\1-\2-\3T\4:\5:\6")
    text = pc.replace_substring_regex(text, _AMAZON_DATE, r"\3-\1-\2")
    if not pc.any(
        pc.match_substring_regex(text, r"\d[-/:]\d|\d\. ?\d\d?\. ?\d|[A-Za-z]{3}")
    ).as_py():
        return numbers(table, "time", decimal)
    if (plain := _as_plain_times(text)) is not None:
        return plain
    # Days and clock times are each few, however many the rows, so each is parsed once.
    days = pc.utf8_trim(pc.replace_substring_regex(text, rf"(T|,? +(at )?){_CLOCK}", " "), " ")
    clocks = pc.struct_field(pc.extract_regex(text, rf"[T ](?P<clock>{_CLOCK})"), 0).fill_null("")
    seconds = _by_distinct(clocks, lambda distinct: distinct.map(_clock_seconds))
    orders = _ORDERS[day_first]
    readings = [_by_distinct(days, partial(_days, day_first, order)) + seconds for order in orders]
    unclear = (
        "may have the day or the month first; give day_first = true or false in a dataset TOML"
    )
    return _one_reading(table, "time", text, readings, "is not a date like the others", unclear)

"""The columns that were read from a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from study.datasets.tables.placement import Placement
from trainables.errors import InputError


@dataclass(frozen=True)
class Columns:
    """A table's wanted columns, with what a message needs to point at a value."""

    source: str
    values: dict[str, pa.ChunkedArray]
    """By role. Empty text is null."""
    placement: Placement | None
    """None for lists, which have no columns of their own."""
    place_of: Callable[[str, str], str]
    """From a role and a value to where it first stands."""
    format: Mapping[str, str] = field(default_factory=dict)
    """How the file was read, such as its encoding and separator."""

    def __len__(self) -> int:
        return len(next(iter(self.values.values())))

    @property
    def names(self) -> dict[str, str]:
        """Each role's column, as the file calls it."""
        return self.placement.names if self.placement else {}

    def option_without(self, role: str) -> str:
        """Spell the option that reads this table again without one role."""
        assert self.placement
        return self.placement.option(**{role: None})

    def ids(self, role: str) -> pa.ChunkedArray:
        """Return a column of ids as text."""
        column = self.values[role]
        if pa.types.is_floating(column.type):  # whole numbers with gaps, as pandas keeps them
            values = column.to_numpy()
            gaps, exact = np.isnan(values), 2 ** (np.finfo(values.dtype).nmant + 1)
            if not (gaps | ((abs(values) < exact) & (values == values.round()))).all():
                raise InputError(
                    f"{self.source}: the {role} column {self.names[role]!r} holds fractions, or "
                    "floats too large to be exact; ids must be text or whole numbers"
                )
            column = pc.if_else(gaps, None, column).cast(pa.int64())
        return column if column.type == pa.string() else column.cast(pa.large_string())


def empty_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Replace each empty text by null."""
    empty = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(empty, None, column) if pc.any(empty).as_py() else column


def stacked(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Put columns one below another, as text if their types differ."""
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.large_string()) for column in columns]
    return pa.chunked_array([part for column in columns for part in column.chunks], columns[0].type)


def joined(source: str, tables: Sequence[Columns]) -> Columns:
    """Join the part-files or sheets of one table."""
    first = tables[0]
    if other := next(
        (table for table in tables if table.values.keys() != first.values.keys()), None
    ):
        raise InputError(f"{other.source} and {first.source} have different columns")

    def place_of(role: str, value: str) -> str:
        has_it = (
            t for t in tables if pc.any(pc.equal(t.values[role].cast(pa.string()), value)).as_py()
        )
        return next(has_it, first).place_of(role, value)

    values = {role: stacked([table.values[role] for table in tables]) for role in first.values}
    return replace(first, source=source, values=values, place_of=place_of)

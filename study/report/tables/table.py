"""A table as plain text in rows and columns, for every format to render."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import BeforeValidator

from trainables.metrics import Look

Emphasis = Literal["best", "second"]
SECOND_PLACE = "second underlined"
Place = Annotated[tuple[int, int], BeforeValidator(lambda key: key.split(","))]
"""A row and a column. As a key in JSON they are one text."""


@dataclass(frozen=True)
class Section:
    """The part of a table that shows one plan."""

    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]
    emphasis: dict[Place, Emphasis] = field(default_factory=dict)
    headings: dict[int, str] = field(default_factory=dict)
    """By the row that each stands above."""
    numeric: bool = True
    superseded: bool = False
    """Each of its rows has a later version in another section."""
    blocks: Sequence[Sequence[int]] = ()
    """Columns that stay together if the section is cut into narrower ones. The others repeat."""
    above: Sequence[str] = ()
    """For LaTeX, a second header: a name above each column."""
    footer: int = 0
    """For LaTeX, how many of the last rows stand under a rule."""

    @property
    def widths(self) -> list[int]:
        """The length of the longest text in each column."""
        return [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]

    def narrowed(self, fits: Callable[["Section"], bool]) -> list["Section"]:
        """Cut the section between blocks into parts that fit. The last keeps the notes."""
        parts: list[list[Sequence[int]]] = [[]]
        for block in self.blocks:
            if parts[-1] and not fits(self._with_only([*parts[-1], block])):
                parts.append([])
            parts[-1].append(block)
        *first, last = map(self._with_only, parts)
        return [*(replace(each, notes=[]) for each in first), last]

    def _with_only(self, blocks: Sequence[Sequence[int]]) -> "Section":
        dropped = {column for block in self.blocks if block not in blocks for column in block}
        kept = [column for column in range(len(self.header)) if column not in dropped]
        return replace(
            self,
            header=[self.header[column] for column in kept],
            rows=[[row[column] for column in kept] for row in self.rows],
            emphasis={
                (row, kept.index(column)): kind
                for (row, column), kind in self.emphasis.items()
                if column in kept
            },
            above=[self.above[column] for column in kept] if self.above else (),
            blocks=(),
        )


@dataclass(frozen=True)
class Table:
    """A title, a section for each dataset or earlier plan, and notes on the whole."""

    title: str
    sections: list[Section]
    notes: list[str] = field(default_factory=list)


def leaders(
    means: Sequence[float | None], look: Look, column: int
) -> dict[tuple[int, int], Emphasis]:
    """Find a column's best and second rows by the digits shown, so equal digits look alike."""
    shown = {row: round(mean, look.decimals) for row, mean in enumerate(means) if mean is not None}
    kinds: list[Emphasis] = ["best", "second"]
    best_first = sorted(set(shown.values()), reverse=not look.lower_is_better)
    # The last of the rows is never marked: one row has no best, and two have no second.
    leading = dict(zip(best_first, kinds[: len(shown) - 1], strict=False))
    return {(row, column): leading[mean] for row, mean in shown.items() if mean in leading}


def heading_of(look: Look) -> str:
    """Return a metric's title, with an arrow if lower is better."""
    return look.title + (" ↓" if look.lower_is_better else "")

"""Results go to standard output; progress and errors to standard error.

Markup is off, so that a user's text stays text.
"""

import textwrap
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

COLUMN_GAP = 2
_LONGEST_WHOLE_WORD = 24


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str | Text]], *, numeric: bool = False
) -> None:
    """Print a table that fits the terminal. Words wrap, and no number is ever cut.

    With `numeric`, the columns after the first hold numbers. If the table cannot fit, each row
    becomes a list of its values.
    """
    lines = [[*row, *[""] * (len(header) - len(row))] for row in rows]
    widths = _widths(header, lines, numeric=numeric)
    if widths is None:
        for line in lines:
            print_wrapped(str(line[0]))
            for name, value in zip(header[1:], line[1:], strict=True):
                if value:
                    print_wrapped(f"{name}: {value}", indent=2)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, (name, width) in enumerate(zip(header, widths, strict=True)):
        is_number = numeric and place > 0
        table.add_column(
            name, justify="right" if is_number else "left", overflow="fold", width=width
        )
    for line in lines:
        table.add_row(*line)
    table.width = sum(widths) + COLUMN_GAP * (len(widths) - 1)
    output.print(table, crop=False, soft_wrap=False)


def _widths(
    header: Sequence[str], lines: Sequence[Sequence[str | Text]], *, numeric: bool
) -> list[int] | None:
    """Narrow the widest columns until the table fits, or return None if it never does."""
    widths, least = [], []
    for place, name in enumerate(header):
        cells = [str(line[place]) for line in lines]
        widths.append(max(1, *map(cell_len, [name, *cells])))
        whole = cells if numeric and place else []
        words = [word for text in (name, *cells) for word in text.split()]
        longest_word = min(max(map(cell_len, words), default=1), _LONGEST_WHOLE_WORD)
        least.append(max([longest_word, *map(cell_len, whole)]))
    if not output.is_terminal:
        return widths
    for _ in range(sum(widths) + COLUMN_GAP * (len(widths) - 1) - output.width):
        loose = [place for place, width in enumerate(widths) if width > least[place]]
        if not loose:
            return None
        widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def print_wrapped(text: str, style: str = "", indent: int = 0, label: Text | None = None) -> None:
    """Print an indented paragraph, with any `label` in the margin of its first line.

    In a terminal it breaks between words. In a file it stays one line.
    """
    lines = [text]
    if output.is_terminal:
        lines = textwrap.wrap(text, max(output.width - indent, 1), break_on_hyphens=False)
    margin = label or Text()
    for line in lines:
        output.print(Text.assemble(margin, " " * (indent - len(margin)), (line, style)))
        margin = Text()

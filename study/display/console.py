"""Results go to standard output; progress and errors to standard error.

Markup is off, so that a user's text stays text.
"""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
messages = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[str | Text]], *, numeric: bool = False
) -> None:
    """Never narrowed to the terminal, which would cut digits off."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, name in enumerate(header):
        table.add_column(name, justify="right" if numeric and place else "left")
    for row in rows:
        table.add_row(*row)
    table.width = output.measure(table, options=output.options.update_width(10_000)).maximum
    output.print(table, crop=False)

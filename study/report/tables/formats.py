"""A table in the terminal, Markdown and CSV. Users' text stays text in each."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from rich.text import Text

from study.display.console import COLUMN_GAP, output, print_table, print_wrapped
from study.display.spreadsheet import as_text
from study.report.tables.table import SECOND_PLACE, Section, Table

_TERMINAL_STYLES = {
    kind: partial(Text, style=style)
    for kind, style in {"best": "bold", "second": "underline", "heading": "italic"}.items()
}
_MARKDOWN_STYLES = {
    "best": "**{}**".format,
    "second": "*{}*".format,
    "heading": "*{}*".format,
}


def styled_rows(
    section: Section, text: Callable[[str], Any], styles: Mapping[str, Callable]
) -> list[list]:
    """Return the rows as one format writes them, each heading on a line of its own."""
    lines = []
    for row, cells in enumerate(section.rows):
        if row in section.headings:
            lines.append([styles["heading"](text(section.headings[row])), *[""] * (len(cells) - 1)])
        line = [text(cell) for cell in cells]
        for column, cell in enumerate(line):
            if kind := section.emphasis.get((row, column)):
                line[column] = styles[kind](cell)
        lines.append(line)
    return lines


def show(table: Table) -> None:
    """Print a table in the terminal."""
    output.print()
    print_wrapped(table.title, "bold")
    for section in table.sections:
        output.print(f"\n{section.title}", style="bold")
        for place, part in enumerate(section.narrowed(_fits_the_terminal)):
            if place:
                output.print()
            print_table(part.header, styled_rows(part, str, _TERMINAL_STYLES), numeric=part.numeric)
        for note in section.notes:
            print_wrapped(note, "dim")


def _fits_the_terminal(section: Section) -> bool:
    width = sum(section.widths) + COLUMN_GAP * (len(section.widths) - 1)
    return not output.is_terminal or width <= output.width


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~#$])", r"\\\1", " ".join(text.split()))


def markdown(table: Table) -> str:
    """Return a table as Markdown, which has no underline."""
    lines = [f"## {_markdown_text(table.title)}"]
    for section in table.sections:
        cells = [
            map(_markdown_text, section.header),
            *styled_rows(section, _markdown_text, _MARKDOWN_STYLES),
        ]
        header, *rows = (f"| {' | '.join(row)} |" for row in cells)
        rule = "|:--|" + ("--:|" if section.numeric else ":--|") * (len(section.header) - 1)
        lines += ["", f"### {_markdown_text(section.title)}", "", header, rule, *rows, ""]
        notes = [note.replace(SECOND_PLACE, "second in italics") for note in section.notes]
        lines += [f"- {_markdown_text(note)}" for note in notes]
    lines += [f"\n{_markdown_text(note)}" for note in table.notes]
    return "\n".join(lines) + "\n"


def csv(frame: pd.DataFrame) -> bytes:
    """Return a frame as CSV, in which no text can run as a formula."""
    safe = [[as_text(value) for value in row] for row in frame.to_numpy(object)]
    return pd.DataFrame(safe, columns=frame.columns, dtype=object).to_csv(index=False).encode()


def table_csv(table: Table) -> bytes:
    """Return a table's text as CSV, with each section's title in a first column if it has one."""
    frames = [pd.DataFrame(each.rows, columns=each.header) for each in table.sections]
    for frame, section in zip(frames, table.sections, strict=True):
        if section.title:
            frame.insert(0, "Dataset", section.title)
    return csv(pd.concat(frames))
